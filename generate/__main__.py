from generate import MAKERS, ROOT, stale_files

for maker in MAKERS:
    for path, text in stale_files(maker).items():
        path.write_text(text)
        print("wrote", path.relative_to(ROOT))
