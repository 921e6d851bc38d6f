"""A BMC on loopback that reads 213 W. Usage: bmc.py PORT"""

import struct
import sys

from pyghmi.ipmi.bmc import Bmc


class PowerMeter(Bmc):
    def handle_raw_request(self, request, session):
        if (request["netfn"], request["command"]) != (0x2C, 0x02):
            return super().handle_raw_request(request, session)
        reading = struct.pack("<B4H2IB", 0xDC, 213, 100, 300, 200, 0, 1000, 0x40)
        return session.send_ipmi_response(data=list(reading))


if __name__ == "__main__":
    PowerMeter(
        {"monitor": "bmc-secret"}, port=int(sys.argv[1]), address="::ffff:127.0.0.1"
    ).listen()
