from .assignment import assign as assign
from .methods.altmin import AltMin as AltMin
from .methods.mixture import Mixture as Mixture
from .methods.soft_altmin import SoftAltMin as SoftAltMin
