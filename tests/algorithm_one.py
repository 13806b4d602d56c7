"""Phase 1 of the paper's Algorithm 1, written plainly in fp64 and sharing no code with the app."""

import numpy as np
from torch import nn


def input_vectors(layer, x):
    x = x.detach().double().numpy()
    if isinstance(layer, nn.Linear):
        return x.reshape(-1, layer.in_features)
    (kh, kw), (sh, sw), (ph, pw) = layer.kernel_size, layer.stride, layer.padding
    x = np.pad(x, ((0, 0), (0, 0), (ph, ph), (pw, pw)))
    return np.array(
        [
            image[:, top : top + kh, left : left + kw].ravel()
            for image in x
            for top in range(0, x.shape[2] - kh + 1, sh)
            for left in range(0, x.shape[3] - kw + 1, sw)
        ]
    )


def covariances(layers, passes):
    found = dict.fromkeys(layers, 0)

    def hook_for(name):
        def hook(layer, args):
            r = input_vectors(layer, args[0])
            found[name] = found[name] + r.T @ r

        return hook

    handles = [layer.register_forward_pre_hook(hook_for(name)) for name, layer in layers.items()]
    for _, forward in passes:
        forward()
    for handle in handles:
        handle.remove()
    return found


def basis(covariance, gamma):
    u, sigma, _ = np.linalg.svd(covariance, hermitian=True)
    k = 1
    while sigma[:k].sum() < gamma * sigma.sum():
        k += 1
    return u[:, :k]
