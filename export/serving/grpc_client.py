"""Upscale an image over TF Serving's gRPC API. Needs Pillow and tensorflow-serving-api."""

import grpc
from client import TIMEOUT_SECONDS, main
from tensorflow.core.framework.types_pb2 import DT_STRING
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub


def predict(server: str, model: str, files: list[bytes]) -> list[bytes]:
    request = PredictRequest(model_spec={"name": model, "signature_name": "encoded"})
    tensor = request.inputs["image_bytes"]
    tensor.dtype = DT_STRING
    tensor.tensor_shape.dim.add(size=len(files))
    tensor.string_val.extend(files)
    # gRPC refuses responses over 4 MiB by default.
    with grpc.insecure_channel(server, [("grpc.max_receive_message_length", -1)]) as channel:
        try:
            response = PredictionServiceStub(channel).Predict(request, timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise OSError(error.details()) from error
    return list(response.outputs["png_bytes"].string_val)


if __name__ == "__main__":
    main(predict, "localhost:8500")
