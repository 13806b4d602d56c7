"""PGU's steps without its projection, which shows what the projection itself adds."""

from functools import partial

from pgu_app.harden import pgu

harden = partial(pgu.harden, projected=False)
work = partial(pgu.work, projected=False)
