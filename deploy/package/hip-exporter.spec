# build.sh makes the tree, and defines tree, release_version and glibc.

# The files are finished, and may be for another architecture: strip nothing and compile nothing.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: hip-exporter
Version: %{release_version}
Release: 1
Summary: Prometheus exporter that makes GPUs prove that they still compute
License: MIT AND Python-2.0 AND Apache-2.0 AND BSD-2-Clause AND BSD-3-Clause AND MPL-2.0 AND Zlib AND LicenseRef-NVIDIA
# The bundled libraries are not for other packages. With no Requires, and scripts in Lua, it installs into an empty root.
AutoReqProv: no
Conflicts: glibc < %{glibc}
Recommends: libgcc, libstdc++
OrderWithRequires: systemd

%description
It reads the sensors of AMD and NVIDIA GPUs, and verifies the answers of each
compute unit. It brings its own Python, and NVIDIA's kernel compiler. Their
licences are in /opt/hip-exporter/licenses.

%install
cp -a %{tree}/. %{buildroot}
install -Dm644 -t %{buildroot}/etc/hip-exporter %{tree}/opt/hip-exporter/deploy/systemd/config.yaml

%post -p <lua>
os.execute("systemd-sysusers hip-exporter.conf; systemd-tmpfiles --create hip-exporter.conf")
if tonumber(arg[2]) == 1 then os.execute("systemctl --no-reload preset hip-exporter.service") end

%preun -p <lua>
if tonumber(arg[2]) == 0 then os.execute("systemctl disable --now hip-exporter.service") end

%posttrans -p <lua>
os.execute("[ -d /run/systemd/system ] && systemctl daemon-reload && systemctl try-restart hip-exporter.service")

%files
%defattr(-,root,root)
/opt/hip-exporter
/usr/bin/hip-exporter
/usr/lib/systemd/system/hip-exporter.service
/usr/lib/sysusers.d/hip-exporter.conf
/usr/lib/tmpfiles.d/hip-exporter.conf
%dir /etc/hip-exporter
%config(noreplace) /etc/hip-exporter/config.yaml
