"""The two papers' own top-1 figures, by dataset and by their place in `results.json`. None is ours."""

from typing import Any

_PAPER_1 = "Duan et al., Multi-Modality Fusion based on Consensus-Voting and 3D Convolution"
_PAPER_2 = "Gesture Recognition Based on 3D Human Pose Estimation and Body Part Segmentation"

PUBLISHED: dict[str, dict[str, Any]] = {
    "isogd": {
        "source": _PAPER_1,
        "protocol": "the challenge's split",
        "streams": {"rgb": 0.4565, "flow": 0.5836, "depth": 0.5495, "saliency": 0.4336},
        "voting": {
            "rgb": {"max": 0.4565, "mean": 0.4352},
            "flow": {"max": 0.5836, "mean": 0.5674},
            "rgb+flow": {"max": 0.6272, "mean": 0.6123},
        },
        "softmax": {"depth+saliency": {"without": 0.5886, "with": 0.5637}},
        "svm": {"depth+saliency": 0.5360},
        "networks": {"2SCVN": 0.6272, "3DDSN": 0.5637, "2SCVN+3DDSN": 0.6719},
    },
    "hudaact": {
        "source": _PAPER_1,
        "protocol": "the authors' own lists",
        "streams": {"rgb": 0.8391, "flow": 0.9532, "depth": 0.9226, "saliency": 0.9206},
        "networks": {"2SCVN": 0.9613, "3DDSN": 0.9368, "2SCVN+3DDSN": 0.9674},
    },
    "utd_mhad": {
        "source": _PAPER_2,
        "protocol": "8 folds, RGB only",
        "streams": {"person": 0.921, "parts": 0.946, "pose": 0.954},
        "fusions": {"stacking": 0.967},
    },
    "g3d": {
        "source": _PAPER_2,
        "protocol": "five random 8:1:1 splits, RGB only",
        "fusions": {"stacking": 0.953},
    },
    "ntu_rgbd": {"source": _PAPER_2, "protocol": "cross-view, RGB only", "fusions": {"stacking": 0.904}},
    "msr_daily": {
        "source": _PAPER_2,
        "protocol": "five random 8:1:1 splits, RGB only",
        "fusions": {"stacking": 0.903},
    },
}
