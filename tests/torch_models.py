"""PyTorch references, with the tensor names of the published checkpoints."""

from collections import OrderedDict

import torch
from torch import nn
from torch.nn import functional as F


class C3D(nn.Module):
    """Takes BGR clips of 16 x 112 x 112."""

    def __init__(self, classes):
        super().__init__()
        names = ["conv1", "conv2", "conv3a", "conv3b", "conv4a", "conv4b", "conv5a", "conv5b"]
        widths = [3, 64, 128, 256, 256, 512, 512, 512, 512]
        for name, inputs, outputs in zip(names, widths, widths[1:], strict=False):
            self.add_module(name, nn.Conv3d(inputs, outputs, 3, padding=1))
        self.fc6, self.fc7, self.fc8 = nn.Linear(8192, 4096), nn.Linear(4096, 4096), nn.Linear(4096, classes)

    def forward(self, x):
        x = F.max_pool3d(self.conv1(x).relu(), (1, 2, 2))
        x = F.max_pool3d(self.conv2(x).relu(), 2)
        x = F.max_pool3d(self.conv3b(self.conv3a(x).relu()).relu(), 2)
        x = F.max_pool3d(self.conv4b(self.conv4a(x).relu()).relu(), 2)
        x = F.max_pool3d(self.conv5b(self.conv5a(x).relu()).relu(), 2, padding=(0, 1, 1))
        return self.fc8(self.fc7(self.fc6(x.flatten(1)).relu()).relu())


def numbered(c3d):
    """The same layers as two sequences, which is how the other published C3D file names them."""
    relu, pool, drop = nn.ReLU(), nn.MaxPool3d(2), nn.Dropout()
    features = [c3d.conv1, relu, nn.MaxPool3d((1, 2, 2)), c3d.conv2, relu, pool]
    features += [c3d.conv3a, relu, c3d.conv3b, relu, pool, c3d.conv4a, relu, c3d.conv4b, relu, pool]
    features += [c3d.conv5a, relu, c3d.conv5b, relu, nn.MaxPool3d(2, padding=(0, 1, 1)), nn.Flatten()]
    classifier = [c3d.fc6, relu, drop, c3d.fc7, relu, drop, c3d.fc8]
    return nn.Sequential(
        OrderedDict(features=nn.Sequential(*features), classifier=nn.Sequential(*classifier))
    )


class Bottleneck(nn.Module):
    def __init__(self, conv, norm, inputs, width, outputs, stride, groups):
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, width, 1, bias=False), norm(width)
        self.conv2, self.bn2 = conv(width, width, 3, stride, 1, groups=groups, bias=False), norm(width)
        self.conv3, self.bn3 = conv(width, outputs, 1, bias=False), norm(outputs)
        self.downsample = nn.Identity()
        if inputs != outputs:
            self.downsample = nn.Sequential(conv(inputs, outputs, 1, stride, bias=False), norm(outputs))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu()


def resnext(classes, axes=3, depths=(3, 4, 23, 3), width=128, groups=32):
    """ResNeXt-101 32x4d by default; for images if `axes` is 2."""
    conv, norm, pool, average = (
        getattr(nn, f"{kind}{axes}d") for kind in ("Conv", "BatchNorm", "MaxPool", "AdaptiveAvgPool")
    )
    layers = OrderedDict(
        conv1=conv(3, 64, 7, (1, 2, 2)[-axes:], 3, bias=False),
        bn1=norm(64),
        relu=nn.ReLU(),
        pool=pool(3, 2, 1),
    )
    inputs = 64
    for stage, depth in enumerate(depths):
        blocks = []
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            blocks.append(Bottleneck(conv, norm, inputs, width << stage, 256 << stage, stride, groups))
            inputs = 256 << stage
        layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    layers.update(average=average(1), flatten=nn.Flatten(), fc=nn.Linear(inputs, classes))
    return nn.Sequential(layers)


@torch.no_grad()
def randomised(model):
    """Gives every tensor values that matter to the output, and keeps the signal's size through the layers."""
    torch.manual_seed(0)
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            layer.weight.uniform_(0.5, 1.5).mul_(0.2 if name.endswith("bn3") else 1)
            layer.running_var.uniform_(0.5, 1.5)
            layer.running_mean.normal_()
            layer.bias.normal_()
    return model.eval()
