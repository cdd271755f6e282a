#!/bin/bash
# build.sh FOLDER ARCH...: a tarball, a deb and an rpm for each of x86_64 and aarch64, on a host of either kind.
# It needs micromamba, dpkg-deb and rpmbuild, and runs nothing that it has built.
set -euo pipefail
umask 022

PYTHON=3.13
GLIBC=2.28
PREFIX=/opt/hip-exporter
declare -A CONDA_PLATFORM=([x86_64]=linux-64 [aarch64]=linux-aarch64)
declare -A DEBIAN_ARCH=([x86_64]=amd64 [aarch64]=arm64)
# A GPU runtime that Python loads takes Python's copy of a library before the system's, so there are few.
declare -A LIBRARIES=([libffi]=libffi [libmpdec]=libmpdec [libzlib]=libz [openssl]='libcrypto libssl')
UNUSED_MODULES=(_bz2 _curses _elementtree _lzma _sqlite3 _test _tkinter _uuid _xx pyexpat readline xx)
UNUSED_FOLDERS=(config- curses ensurepip idlelib pydoc_data site-packages sqlite3 test tkinter turtle venv)

output=$(realpath -m "${1:?give a folder for the packages}")
shift
for tool in micromamba dpkg-deb rpmbuild; do
  command -v "$tool" >/dev/null || { echo "$tool is needed to build the packages." >&2; exit 1; }
done
for arch; do
  [[ ${DEBIAN_ARCH[$arch]-} ]] || { echo "$arch is not one of: ${!DEBIAN_ARCH[*]}." >&2; exit 1; }
done
cd "$(dirname "$0")/../.."
version=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' hip_exporter/__init__.py)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# make_python FOLDER ARCH [FLAG...]
make_python() {
  CONDA_OVERRIDE_GLIBC=$GLIBC micromamba create -q -y --override-channels -c conda-forge --no-pyc \
    -p "$1" --platform "${CONDA_PLATFORM[$2]}" "${@:3}" "python=$PYTHON" pip >/dev/null
}

python() { "$work/builder/bin/python" -I "$@"; }

add_python() {
  local from=$work/$arch/conda to=$1/python package library name
  # OpenSSL reads its settings under the prefix, so that must not be a folder that any user could make.
  make_python "$from" "$arch" --relocate-prefix "$PREFIX/python"
  # Under this name, `ps` and the GPU tools say whose processes these are.
  install -D "$from/bin/python$PYTHON" "$to/bin/hip-exporter"
  # This file makes every process ignore PYTHONPATH, PYTHONHOME and the user's own packages.
  printf '../%s\n' "lib/python$PYTHON" "lib/python$PYTHON/lib-dynload" packages >"$to/bin/hip-exporter._pth"
  mkdir "$to/lib"
  cp -R "$from/lib/python$PYTHON" "$to/lib"
  for name in "${UNUSED_MODULES[@]}"; do rm -f "$to/lib/python$PYTHON/lib-dynload/$name"*; done
  for name in "${UNUSED_FOLDERS[@]}"; do rm -rf "$to/lib/python$PYTHON/$name"*; done
  find "$to" -name __pycache__ -prune -exec rm -r {} +
  for package in python "${!LIBRARIES[@]}"; do
    for library in ${LIBRARIES[$package]-}; do cp -P "$from/lib/$library".so.* "$to/lib"; done
    name=$(python -c 'import json, sys; print(json.load(sys.stdin)["link"]["source"])' \
      <"$from/conda-meta/$package"-[0-9]*.json)
    cp -RL "$name/info/licenses" "$1/licenses/${name##*/}"
  done
}

add_packages() {
  local packages=$1/python/packages minor platforms=() record name
  for minor in $(seq 12 "${GLIBC#2.}"); do platforms+=("--platform=manylinux_2_${minor}_$arch"); done
  python -m pip install -q --root-user-action=ignore --no-compile --only-binary=:all: --target "$packages" \
    "${platforms[@]}" "--platform=manylinux2014_$arch" "$(echo "$work"/*.whl)[auth,kubernetes,nvidia]"
  # The scripts name the builder's Python, and NVRTC comes in two builds of 100 MB each.
  rm -r "${packages:?}/bin" "$packages"/hip_exporter-*/direct_url.json
  rm -f "$packages"/nvidia/cuda_nvrtc/lib/*.alt.*
  for record in "$packages"/*.dist-info; do
    name=$1/licenses/$(basename "$record" .dist-info)
    mkdir "$name"
    find "$record" -type f \( -path '*/licenses/*' -o -iname 'licen[sc]e*' \) -exec cp --backup=numbered -t "$name" {} +
  done
  # Its licence is only at the top of its source.
  sed '/^[^#]/q' "$packages/pynvml.py" | grep '^#' >"$(echo "$1"/licenses/nvidia_ml_py-*)/LICENSE"
}

make_tree() {
  mkdir -p "$1/licenses"
  add_python "$1"
  add_packages "$1"
  # The service cannot write here, and a copy need not keep the files' times.
  python -m compileall -q -j0 --invalidation-mode checked-hash -s "$1" -p "$PREFIX" "$1/python"
  install -Dt "$1/bin" deploy/package/hip-exporter
  cp -RL ./*.md LICENSE config.example.yaml docs deploy "$1"
  rm -rf "$1/hardware-report.md" "$1/deploy/package"
  install -Dt "$1/slurm" deploy/slurm/{prolog,epilog,health-check,common.bash}
  chmod -R u=rwX,go=rX "$1"
}

add_system_files() {
  install -Dm644 -t "$1/usr/lib/systemd/system" deploy/systemd/hip-exporter.service
  install -Dm644 deploy/systemd/sysusers.conf "$1/usr/lib/sysusers.d/hip-exporter.conf"
  install -Dm644 deploy/slurm/tmpfiles.conf "$1/usr/lib/tmpfiles.d/hip-exporter.conf"
  mkdir "$1/usr/bin"
  ln -s "../..$PREFIX/bin/hip-exporter" "$1/usr/bin"
}

# All three use gzip, which the oldest systems can read.
pack_tarball() {
  tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --directory="$1$(dirname $PREFIX)" \
    --file="$output/hip-exporter-$version-linux-$arch.tar.gz" hip-exporter
}

pack_deb() {
  local root=$1.deb
  cp -a "$1" "$root"
  install -Dt "$root/DEBIAN" deploy/package/deb/{postinst,prerm,postrm}
  install -Dm644 LICENSE "$root/usr/share/doc/hip-exporter/copyright"
  sed "s/@VERSION@/$version/; s/@ARCH@/${DEBIAN_ARCH[$arch]}/; s/@GLIBC@/$GLIBC/; s/@SIZE@/$(du -sk "$1" | cut -f1)/" \
    deploy/package/deb/control >"$root/DEBIAN/control"
  (cd "$root" && find opt usr -type f -exec md5sum {} + >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$output" >/dev/null
}

pack_rpm() {
  rpmbuild -bb --quiet --target "$arch-linux" --define "_topdir $1.rpm" --define "tree $1" \
    --define "release_version $version" --define "glibc $GLIBC" deploy/package/hip-exporter.spec
  mv "$1.rpm/RPMS/$arch"/*.rpm "$output"
}

mkdir -p "$output"
make_python "$work/builder" "$(uname -m)"
python -m pip wheel -q --no-deps --wheel-dir "$work" .
for arch; do
  root=$work/$arch/root
  make_tree "$root$PREFIX"
  add_system_files "$root"
  packers=()
  for format in tarball deb rpm; do
    "pack_$format" "$root" &
    packers+=($!)
  done
  for packer in "${packers[@]}"; do wait "$packer"; done
done
cd "$output"
sha256sum hip-exporter[-_]"$version"[-_]* | tee SHA256SUMS
