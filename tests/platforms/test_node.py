"""Runs the JavaScript example of docs/exports.md on an exported model."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from processes import ROOT, ensure_cached_directory, run_to_completion

from helpers.steps import fit_steps

PACKAGE = "onnxruntime-node@1.31.1"


@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed")
def test_node_computes_the_features_of_transform(tmp_path):
    def install_package(directory):  # the package's script downloads GPU libraries
        run_to_completion(["npm", "install", "--ignore-scripts", "--prefix", ".", PACKAGE], directory / "install.log")

    (tmp_path / "node_modules").symlink_to(ensure_cached_directory("node", PACKAGE, install_package) / "node_modules")
    rows = pd.DataFrame({"amount": [1.0, 30, None, 7], "region": ["north", "south", "south", None]})
    fitted = fit_steps(rows, "[impute, scale, one_hot]").fitted
    (tmp_path / "orders.onnx").write_bytes(fitted.to_onnx().SerializeToString())
    (tmp_path / "main.mjs").write_text(re.search(r"```js\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.S)[1])
    output = run_to_completion(["node", "main.mjs"], tmp_path / "node.log").splitlines()[-1]
    expected = fitted.transform(pd.DataFrame({"amount": [12.5, None], "region": ["north", None]}))
    np.testing.assert_allclose(json.loads(output), expected.to_numpy(float).ravel(), atol=1e-9)
