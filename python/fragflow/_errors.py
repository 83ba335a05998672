"""An exception for each `ErrorCode` of the library."""


class Error(Exception):
    """What all of fragflow's errors derive from. Unless the context was lost, the backend stays usable."""


class InvalidArgumentError(Error, ValueError):
    """A bad argument, shader or file."""


class UnimplementedError(Error, NotImplementedError):
    """A valid request for an op, layer or gradient that fragflow lacks."""


class ResourceExhaustedError(Error):
    """Out of memory or disk, or past a documented limit."""


class DeviceError(Error):
    """No usable GL device, a driver failure or a lost context."""


BY_CODE: dict[str, type[Error]] = {
    "invalid_argument": InvalidArgumentError,
    "unimplemented": UnimplementedError,
    "resource_exhausted": ResourceExhaustedError,
    "device": DeviceError,
}
