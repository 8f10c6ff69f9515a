"""Exports the items of savesForExport and of the stored checkpoints, and reads them back with NumPy and VTK."""
import subprocess
import sys

import numpy as np
from numpy.testing import assert_array_equal
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLImageDataReader

tool, state, folder = sys.argv[1:]


def export(name, extension, source):
    out = f"{folder}/out.{extension}"
    subprocess.run([tool, "checkpoint", "export", source, name, out], check=True)
    return out


def load(name, source=state):
    return np.load(export(name, "npy", source))


def same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (got.dtype, got.shape, want.dtype, want.shape)
    assert_array_equal(got, want)


def check_block(name, want, source=state):
    same(load(name, source), want)
    reader = vtkXMLImageDataReader()
    reader.SetFileName(export(name, "vti", source))
    reader.Update()
    image = reader.GetOutput()
    assert image.GetDimensions() == (want.shape[::-1] + (1, 1))[:3], image.GetDimensions()
    points = vtk_to_numpy(image.GetPointData().GetArray(name))
    if want.dtype.kind == "c":
        same(points, np.stack([want.real.ravel(), want.imag.ravel()], axis=1))
    else:
        same(points, want.ravel().astype("uint8" if want.dtype == bool else want.dtype))
    return image


def check_molecules(got, i):
    assert got.shape == i.shape and got.dtype.names == ("Bound", "Wave", "Größe", "Atoms", "Inner", "last"), got.dtype
    same(got["Bound"], i % 2 == 1)
    same(got["Wave"], i - 1j)
    same(got["Größe"], (-i).astype("int16"))
    same(got["Atoms"]["Place"][..., 1, 0], (10 * i[..., None] + np.arange(3)).astype("float32"))
    assert (got["Atoms"]["Kind"] == [200, 201, 202]).all()
    same(got["Inner"]["Phase"], (2 + 1j * i).astype("complex64"))
    same(got["Inner"]["Deep"]["N"], i << 40)
    same(got["last"], i.astype("int8"))


places = np.arange(24).reshape(2, 3, 4)
for kind in "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split():
    image = check_block(kind, (places - 3).astype(kind))
assert image.GetScalarComponentAsDouble(3, 1, 0, 0) == places[0, 1, 3] - 3
for kind in "complex64", "complex128":
    check_block(kind, (places + 1j).astype(kind))
check_block("bool", places % 3 == 0)
check_block("large", np.arange(-3.0, 500 * 700 - 3).reshape(500, 700))
check_block(r'''"a\"'<&>\x1b[2J\n\xff\u202e<AppendedData>_"''', np.arange(-3, 2, dtype="int32"))
same(load("four"), np.arange(-3, 9, dtype="int8").reshape(2, 1, 2, 3))
same(load("empty"), np.zeros((0, 3), "int8"))
same(load("vectors"), np.array([[i, 0, -1.0] for i in range(4)]))
check_molecules(load("molecules"), np.arange(6).reshape(2, 3))
check_molecules(load("pairs"), np.arange(6).reshape(3, 2))
check_molecules(load("molecule"), np.array(5))

first = "../testdata/version1.checkpoint"
same(load("step", first), np.array(42))
same(load("grid", first), np.arange(7) / 2)
same(load("größe", first), np.array([True, False, True]))
same(load("none", first), np.zeros(0, "int8"))
for later in "../testdata/version2.checkpoint", "../testdata/version3.checkpoint":
    check_block("plate", np.arange(6, dtype="int32").reshape(2, 3), later)
    same(load("bodies", later)["id"], -np.arange(5))
    same(load("heaviest", later)["Place"], np.array([4, 0.5]))
