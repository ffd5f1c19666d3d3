"""A station whose model lacks one NIPS4B class: for the tests and benchmarks/retraining.py."""

from collections import Counter
from functools import cache

import numpy as np
import onnx
from msgspec.structs import replace

from harken.runtime.graph import Graph
from harken_offline.datasets import load_dataset

_load_once = cache(load_dataset)


def without_class(model, label):
    """The model with that output cut from its classifier. Its encoder still learnt it."""
    species = model.species
    kept = [index for index, each in enumerate(species.classes) if each.label != label]
    network = onnx.load_from_string(species.classifier.content)
    graph = network.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(kept), "kept"))
    graph.node.append(
        onnx.helper.make_node("Gather", [graph.output[0].name, "kept"], ["cut"], axis=1)
    )
    graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("cut", onnx.TensorProto.FLOAT, None)
    )
    classes = tuple(species.classes[index] for index in kept)
    classifier = Graph(network.SerializeToString())
    return replace(model, species=replace(species, classes=classes, classifier=classifier))


class Scenario:
    """Two thirds of the class's clips are played among 40 others; the rest stay unheard."""

    def __init__(self, shared_data, label):
        folder = shared_data / "nips4b"
        self.label = label
        self.dataset = _load_once(folder / "labels.csv", events=folder / "events.csv")
        own = [clip for clip in self.dataset.clips if label in clip.labels]
        others = [clip for clip in self.dataset.clips if label not in clip.labels]
        self.unheard = own[2::3]
        self.played = [clip for clip in own if clip not in self.unheard] + others[::16][:40]
        self.unheard_others = [clip for clip in others if clip not in self.played]

    def cluster_to_name(self, units):
        """What a person would pick by ear: the cluster that is most clearly this sound."""
        events = {str(clip.path): clip.events for clip in self.played}
        votes = Counter()
        for unit in units:
            is_ours = any(
                each.label == self.label
                and each.start_s < unit["end_s"]
                and unit["start_s"] < each.end_s
                for each in events[unit["file"]]
            )
            votes[unit["cluster"]] += 1 if is_ours else -1
        return votes.most_common(1)[0][0]
