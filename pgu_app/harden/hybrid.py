"""Meta-Unlearning with each step projected off the CGS, as the PGU paper proposes."""

from functools import partial

from pgu_app.harden import meta

harden = partial(meta.harden, projected=True)
work = partial(meta.work, projected=True)
