# The public names. Editors read this file, and so does `lazy_loader`.
from .core.errors import InputError as InputError
from .core.labels import Labels as Labels
from .core.maps import Map as Map
from .core.maps import Maps as Maps
from .core.probe import Probe as Probe
from .core.scan import Scan as Scan
from .evidence.log_odds import LogOdds as LogOdds
from .io.files import load as load
from .io.files import read as read
from .io.files import write as write
from .learning.learn import learn as learn
from .learning.model import Model as Model
from .measuring.agreement import StudyComparison as StudyComparison
from .measuring.comparison import Comparison as Comparison
from .measuring.lesions import measure_lesions as measure_lesions
from .measuring.maps import maps as maps
from .measuring.measure import measure as measure
from .outlining.lesion import Lesion as Lesion
from .outlining.outline import outline as outline
from .plugin.live import live as live
from .reconstruction.reconstruct import reconstruct as reconstruct
from .reconstruction.result import Reconstruction as Reconstruction
from .segmentation.result import Segmentation as Segmentation
from .segmentation.sampler import sample as sample
from .segmentation.sampler import segment as segment
from .speckle.bmode import bmode as bmode
from .speckle.comparison import compare_laws as compare_laws
from .speckle.distribution import alpha_rayleigh as alpha_rayleigh
from .speckle.echoes import speckle_size as speckle_size
from .speckle.envelope import envelope as envelope
from .speckle.simulation import simulate_skin as simulate_skin
from .study.batch import batch as batch
from .study.compare import compare as compare
from .study.export import export as export
from .study.worklist import Worklist as Worklist

__version__: str
