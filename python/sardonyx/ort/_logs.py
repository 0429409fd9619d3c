"""onnxruntime's severities, as levels of the Python logger `sardonyx`."""

import logging

# For verbose, info, warning, error and fatal.
_LEVELS = [logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL]
_EACH_OPERATOR = 5
_defaults = {"severity": 2, "verbosity": 0}


def set_default_logger_severity(severity: int) -> None:
    """Sets what later sessions log: 0 for each run, 1 for compilation, 2 for warnings, 3 or 4 for nothing."""
    _defaults["severity"] = _checked(severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Above 0, and at severity 0, later sessions log each operator."""
    _defaults["verbosity"] = verbosity


def disable_telemetry_events() -> None:
    """Sardonyx has no telemetry."""


def enable_telemetry_events() -> None:
    """Sardonyx has no telemetry."""


def _checked(severity: int) -> int:
    if severity not in range(len(_LEVELS)):
        raise RuntimeError(f"the severity {severity} is not from 0 (verbose) to 4 (fatal)")
    return severity


def log_level(severity: int, verbosity: int) -> int:
    """A session's level. Below warnings it also opens the logger, as onnxruntime needs no set-up to print."""
    if severity == -1:
        severity, verbosity = _defaults["severity"], _defaults["verbosity"]
    level = _EACH_OPERATOR if severity == 0 and verbosity > 0 else _LEVELS[_checked(severity)]
    logger = logging.getLogger("sardonyx")
    if level < logging.WARNING:
        logger.setLevel(min(level, logger.getEffectiveLevel()))
        if not logger.hasHandlers():
            logger.addHandler(logging.StreamHandler())
    return level
