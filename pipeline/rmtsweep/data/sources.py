"""Every data source, by the name that `data=` takes."""

from rmtsweep.data.custom import Custom
from rmtsweep.data.generator import Generator
from rmtsweep.data.gmm import Gmm
from rmtsweep.data.population import Source
from rmtsweep.data.stored import Digits, Eeg, File, Mnist

SOURCES: dict[str, type[Source]] = {
    source.name: source for source in (Gmm, Mnist, Eeg, Digits, File, Generator, Custom)
}
