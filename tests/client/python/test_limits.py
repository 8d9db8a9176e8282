"""The manual's limits, through a real server: each is accepted, and one more is refused with its cause."""

import json
from functools import partial

import grpc
import numpy as np
import pytest
from support import BF16, refused

import quantd
from quantd.v1 import calibration_pb2, quantize_pb2, server_info_pb2, tensor_pb2

MIB = 1 << 20
ONE_LAYER = [("layers.0.proj", "linear", (16, 128))]
SCALES = {"query": 0.01, "kv": 0.01}


def zeros(*shape, dtype=BF16):
    return np.broadcast_to(np.zeros((), dtype), shape)


def padded(value, size):
    return json.dumps(value).ljust(size).encode()


def nested(levels):
    return '{"a":' * levels + "0" + "}" * levels


def resolve(client, policy=None, modules=ONE_LAYER, **options):
    client.resolve_layers(modules, quantd.Selector(policy=policy or {}), **options)


def rules(client, count, pattern):
    resolve(client, {"rules": [[pattern.format(index), "FP8", {}] for index in range(count)]})


def given_scales(client, count):
    resolve(client, {"rules": [["*", "W8A8_STATIC", {"activation_scale": [1] * count}]]})


def fused(client, groups=1, members=2):
    resolve(client, {"fused": [[f"a{group}_{member}" for member in range(members)] for group in range(groups)]})


def linear(client, rank):
    client.linear(zeros(*[1] * (rank - 1), 16), client.load(zeros(16, 16), "int8wo"))


def lookup(client, length=1, width=8, name=""):
    table = client.load(zeros(1, width), "emb-int4")
    client.embedding_lookup(table, np.zeros(length, "i8"), np.array([0, length]), pooling="sum", name=name)


def attend(client, heads=1, keys=1, channels=1, name="", kv=0.01, offset=0, scale=None):
    config = quantd.AttentionConfig("int8", SCALES | {"kv": kv}, {"kv": offset}, name=name)
    cache = zeros(1, keys, channels)
    client.attention(zeros(heads, 1, channels), cache, cache, config, scale=scale, return_summary=True)


def percentile(client, value):
    measured = client.measure(np.ones((1, 4), "f4"), histogram_mantissa_bits=0)
    client.choose_scales([measured], "int8-tensor-static", method="percentile", percentile=value)


def budget(client, count):
    candidates = ["none", *(f"int{bits}-g{16 << shift}" for bits in (4, 8) for shift in range(8))][:16]
    tensors = {f"{index}.norm": zeros(1) for index in range(count - 1)} | {"0.proj.weight": zeros(1, 2048)}
    client.allocate_bits(tensors, target_bits=16, candidates=candidates)


def within(call, most, *, beyond=None, reason="LIMIT_EXCEEDED", says=None):
    return call, most, most + 1 if beyond is None else beyond, reason, str(most) if says is None else says


def next_f32(value, towards):
    return float(np.nextafter(np.float32(value), np.float32(towards)))


# fmt: off
LIMITS = {
    "a tensor's name": within(lambda c, n: c.quantize(zeros(1, 16), "int8wo", name="n" * n), 1024),
    "a tensor's bytes": within(
        lambda c, n: c.get_layout((n, 1 << 10), BF16, "int8wo"), 1 << 45, reason="SIZE_OVERFLOW", says="at most"),
    "a histogram's bits": within(
        lambda c, n: c.measure(zeros(1, 4), histogram_mantissa_bits=n), 7, reason="INVALID_FIELD"),
    "a percentile": within(percentile, 100, beyond=100.001, reason="INVALID_FIELD"),
    "the least percentile": within(percentile, 50.001, beyond=50, reason="INVALID_FIELD", says="50"),
    "a layer's input rank": within(linear, 32),
    "an int32 sum": within(lambda c, n: c.load(zeros(1, n), "int8dq"), 2**31 // (128 * 127), reason="SUM_OVERFLOW"),
    "a lookup's name": within(lambda c, n: lookup(c, name="n" * n), 1024),
    "a bag's values": within(lambda c, n: lookup(c, n, width=1 << 16), 1 << 14),
    "attention's name": within(lambda c, n: attend(c, name="n" * n), 1024),
    "attention's channels": within(lambda c, n: attend(c, channels=n), 4096),
    "attention's heads": within(lambda c, n: attend(c, heads=n), 65_536),
    "attention's keys": within(lambda c, n: attend(c, keys=n), 1 << 22),
    "an operand's scale": within(
        lambda c, x: attend(c, kv=x), 2**24, beyond=2**24 + 2, reason="INVALID_FIELD", says="kv"),
    "the least scale": within(
        lambda c, x: attend(c, kv=x), 2**-64, beyond=next_f32(2**-64, 0), reason="INVALID_FIELD", says="kv"),
    "an operand's offset": within(lambda c, n: attend(c, offset=n), 127, reason="INVALID_FIELD"),
    "the least offset": within(lambda c, n: attend(c, offset=n), -128, beyond=-129, reason="INVALID_FIELD"),
    "the softmax's scale": within(
        lambda c, x: attend(c, scale=x), 2**24, beyond=2**24 + 2, reason="INVALID_FIELD", says="softmax_scale"),
    "a module's name": within(lambda c, n: resolve(c, modules=[("n" * n, "linear", ())]), 1024),
    "tensor parallelism": within(lambda c, n: resolve(c, tensor_parallel=n), 65_536, reason="INVALID_POLICY"),
    "a policy's bytes": within(lambda c, n: resolve(c, padded({}, n)), 8 * MIB, says="8 MiB"),
    "a policy's exact rules": within(partial(rules, pattern="{}"), 200_000),
    "a policy's wildcards": within(partial(rules, pattern="{}*"), 5000),
    "a pattern's bytes": within(lambda c, n: resolve(c, {"exclude": ["a" * n]}), 4096),
    "an expression's bytes": within(lambda c, n: resolve(c, {"exclude": ["re:".ljust(n, "a")]}), 4096),
    "a list of scales": within(given_scales, 250_000, reason="INVALID_POLICY"),
    "fused groups": within(lambda c, n: fused(c, groups=n), 100),
    "a fused group's members": within(lambda c, n: fused(c, members=n), 16),
    "attention entries": within(lambda c, n: resolve(c, {"attention": dict.fromkeys(range(n), "FP8")}), 10_000),
    "a config's bytes": within(lambda c, n: resolve(c, model_config=padded({}, n)), 3 * MIB, says="3 MiB"),
    "JSON's levels": within(lambda c, n: resolve(c, model_config=nested(n)), 64),
    "JSON's values": within(lambda c, n: resolve(c, model_config='{"a":[' + "0," * (n - 3) + "0]}"), 1_000_000),
    "a budget's tensors": within(budget, 2_000_000 // 17),
    "a model_acc.json": within(lambda c, n: c.plan_embeddings(model_acc_json=padded({}, n)), MIB, says="1 MiB"),
    "an export setting": within(lambda c, n: c.plan_embeddings(environment={"ENABLE_TRT": "1" * n}), 1024),
}
# fmt: on


@pytest.mark.parametrize(("call", "most", "beyond", "reason", "says"), LIMITS.values(), ids=LIMITS)
def test_a_limit(client, call, most, beyond, reason, says):
    call(client, most)
    with refused(reason, match=says):
        call(client, beyond)


def test_the_work_of_one_token_is_limited(client):
    with refused("LIMIT_EXCEEDED", match=f"takes {2**38 + 2**23} multiplications.*limit is {2**38},"):
        attend(client, heads=1 << 16, keys=(1 << 15) + 1)


@pytest.fixture(scope="module")
def stub(server):
    """Calls a method as a generated stub with gRPC's default settings does, and returns the reply's bytes."""
    with grpc.insecure_channel(server.address, [("grpc.default_authority", "localhost")]) as channel:

        def call(method, request, **options):
            rpc = channel.unary_unary(f"/quantd.v1.QuantdService/{method}")
            return rpc(request.SerializeToString(), timeout=120, **options)

        yield call


def quantize_request(*tensors):
    """Of bf16 zeros, from each tensor's name and shape."""
    request = quantize_pb2.QuantizeRequest()
    for name, shape in tensors:
        spec = tensor_pb2.TensorSpec(name=name, dtype=tensor_pb2.DATA_TYPE_BF16, shape=shape)
        request.inputs.add(header={"tensor": spec, "scheme": {"preset": "int8wo"}}, data=bytes(2 * np.prod(shape)))
    return request


def reasons_in(reply):
    return [result.status.reason for result in quantize_pb2.QuantizeResponse.FromString(reply).results]


def test_the_largest_unary_reply_reaches_a_default_client(stub):
    columns = 4 * MIB - 2560 - len("w") - 2  # The last two bytes are the scale.
    assert reasons_in(stub("Quantize", quantize_request(("w", (1, columns))))) == [""]
    assert reasons_in(stub("Quantize", quantize_request(("w", (1, columns + 1))))) == ["REPLY_TOO_LARGE"]


def test_the_most_tensors_with_the_longest_names_all_get_their_refusals(stub):
    request = quantize_request(*[("\x01" * 1024, (1, 1))] * 1024)
    for each in request.inputs:
        each.header.scheme.preset = "\x01" * 1024
    assert reasons_in(stub("Quantize", request)) == ["UNKNOWN_SCHEME"] * 1024


def test_the_size_of_a_request(stub):
    def of_size(size):
        request = quantize_request(("w", (1, 1)))
        request.inputs[0].data = bytes(size - MIB)
        request.inputs[0].data = bytes(size - MIB + size - request.ByteSize())
        assert request.ByteSize() == size
        return request

    assert reasons_in(stub("Quantize", of_size(80 * MIB))) == ["BYTE_COUNT_MISMATCH"]
    with pytest.raises(grpc.RpcError, match="larger than max"):
        stub("Quantize", of_size(80 * MIB + 1))


def reason_of(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return dict(caught.value.trailing_metadata())["quantd-reason"], caught.value.details()


def test_entries_are_counted_before_they_are_parsed(server):
    empty, unknown = b"\x0a\x00", b"\xf8\x07\x00"
    with grpc.insecure_channel(server.address, [("grpc.default_authority", "localhost")]) as channel:
        unary = channel.unary_unary("/quantd.v1.QuantdService/Quantize")
        assert reason_of(lambda: unary(unknown * 4_000_000))[0] == "UNKNOWN_FIELD"
        assert reason_of(lambda: unary(b"\x0a\x05"))[0] == "PROTOCOL_ERROR"

        def stream(method, *frames):
            return lambda: list(channel.stream_stream(f"/quantd.v1.QuantdService/{method}")(iter(frames)))

        for call in (
            lambda: unary(unknown * 4_000_001),
            lambda: unary(empty * (40 * MIB)),
            stream("QuantizeStream", unknown * 4_000_001),
            stream("PlanCheckpointStream", *[unknown * 1_000_000] * 4, unknown),
        ):
            assert reason_of(call) == (
                "LIMIT_EXCEEDED",
                "a request is limited to 4000000 entries, in all its lists together",
            )


def test_the_size_of_the_measurements_in_a_stream(server):
    def frame(size):
        request = calibration_pb2.MergeMeasurementsStreamRequest()
        sums = request.piece.measurements.add().square_sums
        sums.append(bytes(size - MIB))
        sums[0] = bytes(size - MIB + size - request.ByteSize())
        assert request.ByteSize() == size
        return request.SerializeToString()

    with grpc.insecure_channel(server.address, [("grpc.default_authority", "localhost")]) as channel:
        merge = channel.stream_stream("/quantd.v1.QuantdService/MergeMeasurementsStream")
        quarter = frame(64 * MIB)
        assert "measurements[0]" in reason_of(lambda: list(merge(iter([quarter] * 4))))[1]
        reason, message = reason_of(lambda: list(merge(iter([quarter] * 3 + [frame(64 * MIB + 1)]))))
        assert reason == "LIMIT_EXCEEDED"
        assert "256 MiB" in message


def test_the_size_of_metadata(stub):
    request = server_info_pb2.GetServerInfoRequest()
    stub("GetServerInfo", request, metadata=[("x-padding", "a" * 7000)])
    with pytest.raises(grpc.RpcError) as caught:
        stub("GetServerInfo", request, metadata=[("x-padding", "a" * 17_000)])
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
