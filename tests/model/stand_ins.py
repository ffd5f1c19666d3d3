"""Small networks and files with the interfaces that BirdNET V3.0 and Perch 2.0 publish."""

import zipfile

import numpy as np
import onnx
import onnx.parser

V3 = "BirdNET+_V3.0_Global_12K_"
GEOMODEL = "BirdNET+_Geomodel_V3.0.5_Global_14K"
V3_LABELS = """\
ix,birdnet_id,scientific_name,common_name,taxon_group,inat_id,ebird_code,common_name_fr,common_name_pt_PT
0,BN3,Parus major,Great Tit,Aves,1,gretit1,Mésange charbonnière,Chapim-real
1,BN1,Menura alberti,"Lyrebird, Albert's",Aves,2,alblyr1,,
2,BN7,Oriolus oriolus,Eurasian Golden Oriole,Aves,3,eugori2,Loriot d'Europe,
3,BN9,,Engine,,,,Moteur,
"""
# In another order, without the engine, and with the tit under a newer name.
GEOMODEL_LABELS = """\
ix,birdnet_id,scientific_name,common_name
0,BN7,Oriolus oriolus,Eurasian Golden Oriole
1,BN2,Pica pica,Eurasian Magpie
2,BN1,Menura alberti,Albert's Lyrebird
3,BN3,Parus novus,Great Tit
"""


def network(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]>{text}')
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model.SerializeToString()


def write_v3(folder):
    """Every class scores near 1 for a loud window and near 0 for a quiet one.

    The tit lives in the north, the lyrebird in the south, and the oriole anywhere after week 20.
    """
    folder.mkdir(exist_ok=True)
    acoustic = """v3 (float[n, t] input) => (float[n, 4] predictions, float[n, 2] embeddings) {
        high = ReduceMax<axes = [1]>(input)
        embeddings = Concat<axis = 1>(high, high)
        logits = Gemm(embeddings, weights, bias)
        predictions = Sigmoid(logits)
    }"""
    content = network(acoustic, weights=np.full((2, 4), 10), bias=[-5, -6, -7, -8])
    (folder / f"{V3}FP16.onnx").write_bytes(content)
    (folder / f"{V3}Labels.csv").write_text(V3_LABELS, encoding="utf-8")
    geographic = """geo (float16[n, 3] input) => (float[n, 4] probabilities) {
        wide = Cast<to = 1>(input)
        logits = Gemm(wide, weights, bias)
        probabilities = Sigmoid(logits)
    }"""
    weights = [[0, 0, -1, 1], [0, 0, 0, 0], [10, 0, 0, 0]]
    with zipfile.ZipFile(folder / f"{GEOMODEL}.zip", "w") as archive:
        content = network(geographic, weights=weights, bias=[-205, 0, 0, 0])
        archive.writestr(f"{GEOMODEL}/{GEOMODEL}_FP16.onnx", content)
        archive.writestr(f"{GEOMODEL}/{GEOMODEL}_Labels.csv", GEOMODEL_LABELS)
    return folder


def write_perch(folder):
    outputs = "float[n, 3] embedding, float[n, 1, 1, 3] spatial_embedding, "
    outputs += "float[n, 1, 160000] spectrogram, float[n, 2] label"
    text = f"""perch (float[n, 160000] inputs) => ({outputs}) {{
        high = ReduceMax<axes = [1]>(inputs)
        low = ReduceMin<axes = [1]>(inputs)
        embedding = Concat<axis = 1>(high, low, high)
        two = Constant<value = int64[2] {{1, 2}}>()
        spatial_embedding = Unsqueeze(embedding, two)
        one = Constant<value = int64[1] {{1}}>()
        spectrogram = Unsqueeze(inputs, one)
        label = Concat<axis = 1>(high, low)
    }}"""
    (folder / "perch.onnx").write_bytes(network(text))
    (folder / "labels.csv").write_text("inat2024_fsd50k\nParus major\nCar_passing_by\n")
    return folder / "perch.onnx", "--labels", folder / "labels.csv"
