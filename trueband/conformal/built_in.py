"""The built-in methods' names, and where each is defined. Settings read this without NumPy."""

_HOME = "trueband.conformal.methods"
BUILT_IN = {
    "adaptive": f"{_HOME}.adaptive.method:Adaptive",
    "split": f"{_HOME}.batch:Split",
    "normalized": f"{_HOME}.batch:Normalized",
    "cqr": f"{_HOME}.batch:Cqr",
    "regime": f"{_HOME}.batch:Regime",
    "weighted": f"{_HOME}.batch:Weighted",
    "aci": f"{_HOME}.aci:Aci",
    "agaci": f"{_HOME}.agaci:AgAci",
    "dtaci": f"{_HOME}.dtaci:DtAci",
    "pid": f"{_HOME}.pid:Pid",
}
