"""Completes the commands that a message suggests, so that each works as printed and touches one GPU."""

_TAKE_AN_ADDRESS = ("clear", "report", "retest")
_TAKE_A_FLAG = ("check", "pause", "resume")


def runnable(code: str, gpu: str | None) -> str:
    """Give `clear` as `hip-exporter clear GPU`. Other code only has ADDRESS filled in."""
    if gpu:
        code = code.replace("ADDRESS", gpu)
    verb, *arguments = code.removeprefix("hip-exporter ").split(" ")
    if verb not in _TAKE_AN_ADDRESS and not code.startswith("hip-exporter "):
        return code
    if gpu and verb in _TAKE_AN_ADDRESS and (not arguments or arguments[0].startswith("-")):
        arguments.insert(0, gpu)
    elif gpu and verb in _TAKE_A_FLAG and not {"--gpu", "--peers"} & set(arguments):
        arguments += ["--gpu", gpu]
    return " ".join(["hip-exporter", verb, *arguments])
