"""From a modality's frames to a network's input: sampling, augmentation and mirroring."""
