#!/bin/sh -e
# Gives a disposable host data, services and packages of its own, for the test that an undo is exact.

mkdir -p /srv/data/tree/deep /srv/data/empty /run/loaded
cd /srv/data
printf 'setting = old\n' >app.conf
printf 'setting = old\r\nmore\r\n' >windows.conf
printf 'setting = old\n' >private.conf
head -c 3000 /dev/urandom >tree/deep/binary
echo kept >tree/file
chown -R www-data:adm tree private.conf
chmod 2750 tree
chmod 600 private.conf
setfacl -m u:backup:r private.conf tree/file
setfacl -d -m u:backup:rx tree/deep
ln -s app.conf link
ln -s ../nowhere tree/dangling

# Each service notes which configuration it has loaded.
cat >/usr/local/bin/load <<'SCRIPT'
#!/bin/sh
cat /srv/data/app.conf >"/run/loaded/$1" || true
SCRIPT
chmod +x /usr/local/bin/load
unit() {
  printf '[Unit]\nStartLimitIntervalSec=0\n%s\n[Service]\nExecStartPre=load %%N\nExecStart=sleep infinity\n' "$1"
  printf 'ExecReload=load %%N\n[Install]\nWantedBy=multi-user.target\n'
}
cd /etc/systemd/system
unit '' >store.service
unit 'Requires=store.service' >app.service
unit 'Wants=helper.service' >idle.service
unit '' >helper.service
unit '' >/opt/linked.service
printf '[Service]\nExecStart=false\n' >broken.service
systemctl enable --now store app /opt/linked.service
ln -s /etc/systemd/system/store.service by-hand.service

package() {
  printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n%b' "$1" "$2" >DEBIAN/control
  printf '#!/bin/sh -e\n%s\n' "$3" >DEBIAN/postinst
  # shellcheck disable=SC2016 # The package's script fills it in.
  printf '#!/bin/sh -e\n[ "$1" != purge ] || rm -rf /etc/%s /var/lib/%s\n' "$1" "$1" >DEBIAN/postrm
  chmod 755 DEBIAN DEBIAN/post*
  dpkg-deb --build . "/tmp/$1_1.deb"
  index-debs "/tmp/$1_1.deb"
}
mkdir -p /tmp/daemon/DEBIAN /tmp/daemon/etc/daemon /tmp/daemon/lib/systemd/system
cd /tmp/daemon
echo packaged >etc/daemon/daemon.conf
echo /etc/daemon/daemon.conf >DEBIAN/conffiles
unit '' >lib/systemd/system/daemon.service
package daemon 'Depends: library\n' 'id keeper || useradd --system keeper
mkdir -p /var/lib/daemon; touch /var/lib/daemon/state; systemctl daemon-reload; systemctl enable --now daemon'
mkdir -p /tmp/tool/DEBIAN /tmp/tool/opt/tool/plugins
cd /tmp/tool
echo packaged >opt/tool/program
package tool 'Depends: library\n' ''
mkdir -p /tmp/library/DEBIAN /tmp/faulty/DEBIAN
cd /tmp/library
package library '' 'mkdir -p /var/lib/library'
cd /tmp/faulty
package faulty '' 'mkdir -p /var/lib/faulty; exit 1'

# These are in the way of the packages, which are not installed.
mkdir -p /etc/daemon /var/lib/daemon /var/lib/library /opt/tool/plugins
echo 'by hand' | tee /etc/daemon/daemon.conf /var/lib/daemon/data /var/lib/library/data /opt/tool/program
