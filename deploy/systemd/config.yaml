# hip-exporter's settings. With none here, each has its default.
# `hip-exporter serve --help` lists them. Apply a change with `systemctl reload hip-exporter`.
