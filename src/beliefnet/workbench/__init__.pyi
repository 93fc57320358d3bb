from beliefnet.visualization.drawing import draw as draw

from .app import create_app as create_app
