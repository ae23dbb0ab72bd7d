"""Aliases: names such as `champion` that callers keep while the model behind them changes."""

from collections.abc import Collection, Mapping

from trueband.artifact.record import Artifact
from trueband.errors import InputError

_FOR_NO_MODEL = ("default", "champion")


def default_alias(artifact: Artifact) -> str | None:
    """Return the alias that serves requests which name no model, if there is one."""
    return next((name for name in _FOR_NO_MODEL if name in artifact.aliases), None)


def resolve(artifact: Artifact, name: str | None) -> str | None:
    """Return the model that a request means. A name that is no alias comes back as it is.

    Raises:
        InputError: The alias leads to no stream, or is also the name of another model.
    """
    name = default_alias(artifact) if name is None else name
    if name is None or name not in artifact.aliases:
        return name
    model, models = artifact.aliases[name], artifact.models
    if faults := check_aliases({name: model}, models):
        raise InputError(faults[0])
    return model


def served_model(artifact: Artifact, name: str) -> str:
    """Return the model that has this name or alias, or say which models there are."""
    model = resolve(artifact, name)
    if model is None or model not in artifact.models:
        known = ", ".join([*artifact.models, *artifact.aliases])
        raise InputError(f"`model` is {name!r}, and version {artifact.version} serves {known}.")
    return model


def check_aliases(aliases: Mapping[str, str], models: Collection[str]) -> list[str]:
    """Describe each alias whose model is not among `models`, and refuse one that hides a model."""
    for name, model in aliases.items():
        if name in models and name != model:
            raise InputError(
                f"The alias {name!r} stands for {model!r}, but is also the name of a model, so a "
                f"request for it could mean either. Rename it under [aliases] in trueband.toml, "
                f"or add {name!r} to `retired`."
            )
    return [
        f"The alias {name!r} stands for {model!r}, which is not served, so requests for it fail. "
        f"Under [aliases] in trueband.toml, give it one of {', '.join(sorted(models))}."
        for name, model in aliases.items()
        if model not in models
    ]
