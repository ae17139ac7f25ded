"""A person's name, as it is taken from outside."""

from interlock.schemas.scope import check_name
from interlock.schemas.text import person_key


def checked_person(field: str, name: str) -> str:
    """The name's one spelling. Raises `ValueError` for one that shows nothing, which could pass for anyone."""
    check_name(field, name.strip() if isinstance(name, str) else name)
    if not (key := person_key(name)):
        raise ValueError(f"{field} must be a name, not only invisible characters")
    return key
