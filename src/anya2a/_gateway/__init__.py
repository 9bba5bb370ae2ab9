"""The fronts, the hub and the config, put together as a gateway."""

from anya2a._gateway.app import Gateway

__all__ = ["Gateway"]
