"""The built-in methods. Each is imported when it is first asked for, so this file needs nothing."""

BUILT_IN = {
    "adaptive": f"{__name__}.adaptive.method:Adaptive",
    "split": f"{__name__}.batch:Split",
    "normalized": f"{__name__}.batch:Normalized",
    "cqr": f"{__name__}.batch:Cqr",
    "regime": f"{__name__}.batch:Regime",
    "weighted": f"{__name__}.batch:Weighted",
    "aci": f"{__name__}.aci:Aci",
    "agaci": f"{__name__}.agaci:AgAci",
    "dtaci": f"{__name__}.dtaci:DtAci",
    "pid": f"{__name__}.pid:Pid",
}
