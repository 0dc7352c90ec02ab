"""An independent mDNS peer for the tests.

mdns-peer.py browse                      prints each Kelpie record that it sees, as a line of JSON
mdns-peer.py advertise TXT ADDRESS...    advertises one, with a wrong port in SRV, and says so
"""

import json
import sys
import threading

from zeroconf import IPVersion, ServiceBrowser, ServiceInfo, Zeroconf

SERVICE = "_kelpie._tcp.local."


def report(zeroconf, service_type, name, state_change):
    info = zeroconf.get_service_info(service_type, name)
    if info and info.parsed_addresses():
        txt = {key.decode(): value.decode() for key, value in info.properties.items()}
        print(json.dumps({"addresses": info.parsed_addresses(), "txt": txt}), flush=True)


peer = Zeroconf(ip_version=IPVersion.V4Only)
if sys.argv[1] == "browse":
    browser = ServiceBrowser(peer, SERVICE, handlers=[report])
else:
    txt = json.loads(sys.argv[2])
    record = ServiceInfo(
        SERVICE, f"{txt['name']}.{SERVICE}", port=9, properties=txt, server="phone.local.", parsed_addresses=sys.argv[3:]
    )
    peer.register_service(record)
    print(json.dumps({"advertised": True}), flush=True)
threading.Event().wait()
