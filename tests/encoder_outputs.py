"""Stores what the original DINOv2 and X-CLIP make of drawn pictures, for test_appearance.py.

pip install transformers torch && python tests/encoder_outputs.py
"""

from pathlib import Path

import numpy as np

STORED = Path(__file__).parent / "stored" / "encoder_outputs.npz"


def pictures(count, side):
    """Coloured rings that drift, and differ from their mirror images and their transposes."""
    t, y, x, c = np.ogrid[:count, :side, :side, :3]
    return (((x - 20 - 9 * t) ** 2 + 2 * (y - 50 - 7 * c) ** 2) // (40 + 5 * t) % 256).astype(np.uint8)


def main():
    import torch
    from transformers import Dinov2Model, XCLIPModel

    def normalised(images):
        scaled = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return torch.tensor(scaled).float().permute(0, 3, 1, 2)

    torch.set_grad_enabled(False)
    dinov2 = Dinov2Model.from_pretrained("facebook/dinov2-small")
    tokens = dinov2.layernorm(
        dinov2(normalised(pictures(1, 112)), output_hidden_states=True).hidden_states[9]
    )

    xclip, frames = XCLIPModel.from_pretrained("microsoft/xclip-base-patch32"), []
    xclip.mit.register_forward_hook(lambda _, __, output: frames.append(output.last_hidden_state[0]))
    video = xclip.get_video_features(normalised(pictures(8, 224))[None]).pooler_output[0]
    np.savez(
        STORED,
        dinov2_tokens=tokens[0, :, ::4].numpy(),  # a quarter of the channels keeps the file small
        xclip_frames=frames[0].numpy(),
        xclip_video=video.numpy(),
    )


if __name__ == "__main__":
    main()
