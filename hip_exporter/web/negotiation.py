"""Chooses a response's format and encoding by the weights in `Accept` and `Accept-Encoding`.

A client that accepts nothing of ours gets plain text, which is more use to it than a 406.
"""

import re
from collections.abc import Mapping

_OPEN_METRICS = "application/openmetrics-text"
_TEXT = "text/plain"
_OPEN_METRICS_VERSIONS = ("0.0.1", "1.0.0")
_WEIGHT = re.compile(r"[01](\.[0-9]*)?|\.[0-9]+")


def choose_format(accept: str) -> str:
    """Give the media type in which to send the metrics."""
    weights = _weights(accept)
    wanted = _prefers(weights, (_OPEN_METRICS, "application/*", "*/*"), (_TEXT, "text/*", "*/*"))
    return _OPEN_METRICS if wanted else _TEXT


def wants_gzip(accept_encoding: str) -> bool:
    """Say whether to compress the response."""
    return _prefers(_weights(accept_encoding), ("gzip", "*"), ("identity", "*"))


def _prefers(weights: Mapping[str, float], option: tuple[str, ...], usual: tuple[str, ...]) -> bool:
    """Each side lists the names that cover it, the most exact first. To win a tie, `option` must be named."""
    for_option, for_usual = _weight(weights, option), _weight(weights, usual)
    return for_option > for_usual or (for_option == for_usual > 0 and option[0] in weights)


def _weight(weights: Mapping[str, float], names: tuple[str, ...]) -> float:
    return next((weights[name] for name in names if name in weights), 0.0)


def _weights(header: str) -> dict[str, float]:
    """Give the highest weight of each name, leaving out malformed weights and versions that we lack."""
    weights: dict[str, float] = {}
    for item in header.lower().split(","):
        name, *rest = (part.strip() for part in item.split(";"))
        parameters = {
            key.strip(): value.strip(' "') for key, _, value in (one.partition("=") for one in rest)
        }
        is_unknown = (
            name == _OPEN_METRICS and parameters.get("version", "1.0.0") not in _OPEN_METRICS_VERSIONS
        )
        if _WEIGHT.fullmatch(weight := parameters.get("q", "1")) and not is_unknown:
            weights[name] = max(float(weight), weights.get(name, 0.0))
    return weights
