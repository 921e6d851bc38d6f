"""Whether another pool's schedd can be reached."""

import re

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, on_one_line


def fault_of(host: Host, schedd: str, collector: str) -> str | None:
    try:
        found = host.run("condor_status", "-pool", collector, "-schedd", schedd, "-af", "Name")
    except PoolgateError as error:
        # It may show its ads only to those with a credential, and has then answered.
        is_refusal = re.search(r'AUTHENTICATE:|"DENIED"', str(error))
        return None if is_refusal else f"{collector} does not answer: {on_one_line(error)[:200]}"
    return None if found else f"the collector at {collector} knows no schedd {schedd}"
