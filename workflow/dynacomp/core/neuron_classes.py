"""The nomenclature of C. elegans neurons."""

import re

CORD_NEURON_PATTERN = r"(AS|[DV][ABCD])(0?[1-9]|1[0-3])"
WORM_NEURON_PATTERN = re.compile(
    "(AD[AEFL]|AFD|AI[ABMNYZ]|AL[MN]|AS[EGHIJK]|AUA|AV[ABDEFHJK]|AW[ABC]|BAG|BDU|CAN|FLP|HSN|I[12]"
    "|LUA|M[23C]|NSM|OLL|PDE|PH[ABC]|PL[MN]|PV[CDNPQW]|RI[ABCFGIMPV]|RM[FGH]|SDQ|UR[BX])[LR]?"
    "|(CEP|IL[12]|OLQ|RM[DE]|SA[AB]|SI[AB]|SM[BD]|UR[AY])[DV]?[LR]?"
    "|ALA|AQR|AV[GLM]|DV[ABC]|I[3-6]|M[145I]|PD[AB]|PQR|PV[MRT]|RI[DHRS]"
)


def get_neuron_class(name: str) -> str:
    """Return the class of neuron `name` (AVA for AVAL, SMD for SMDDL, VB for VB02), or ""."""
    if cord_match := re.fullmatch(CORD_NEURON_PATTERN, name.upper()):
        return cord_match[1]
    match = WORM_NEURON_PATTERN.fullmatch(name.upper())
    return (match[1] or match[2] or match[0]) if match else ""
