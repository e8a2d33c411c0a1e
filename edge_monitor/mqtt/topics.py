"""Topic names."""


def sensor(asset: str, name: str) -> str:
    return f"sensors/{asset}/{name}"


def diagnosis(asset: str) -> str:
    return f"edge-monitor/{asset}/diagnosis"


def alert(asset: str, component: str) -> str:
    return f"edge-monitor/{asset}/alerts/{component}"


def health(asset: str) -> str:
    return f"edge-monitor/{asset}/health"


def ping(asset: str) -> str:
    return f"edge-monitor/{asset}/ping"


def pong(asset: str) -> str:
    return f"edge-monitor/{asset}/pong"


def status(daemon: str) -> str:
    return f"edge-monitor/_daemon/{daemon}"
