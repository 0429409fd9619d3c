"""What a process that inherited this folder on its path finds as `onnxruntime`."""

import sardonyx.ort

sardonyx.ort.install()
