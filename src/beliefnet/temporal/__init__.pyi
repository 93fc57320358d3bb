from .dynamic import DynamicNetwork as DynamicNetwork
from .offline import Trajectory as Trajectory
from .particles import ParticlePosterior as ParticlePosterior
from .tracker import Tracker as Tracker
