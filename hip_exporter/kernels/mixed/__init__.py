"""Generated programs: the generator, and the tables of operations that it draws from."""
