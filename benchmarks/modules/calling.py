"""ResNet-50 and BERT-base in fp16: by `run`, called as the module is, and by `torch.compile`."""

import torch
from transformers.initialization import no_init_weights

import tvm_trt
from tvm_trt.dynamo import backend

from ..models import language, vision
from ..models.recipe import images, padding_mask
from .station import Call, Setting, Station, relative_error

_TOKENS = 128
_CHECKED_CALLS = 8


def front_door(model: str, batch: int, setting: Setting) -> Station:
    module, inputs, name = _case(model, batch, setting)
    compiled = tvm_trt.compile(
        module, tvm_trt.Options(precision="fp16"), setting.target, inputs=inputs
    )
    loaded = compiled.load(setting.executor)
    calls = {
        "model.run": lambda: loaded.run(inputs)[name],
        "model(...)": lambda: loaded(**inputs)[name],
    }
    return _station(calls, module(**inputs)[name], setting)


def through_torch_compile(model: str, batch: int, setting: Setting) -> Station:
    return _through_dynamo("torch.compile", model, batch, setting)


def without_module_guards(model: str, batch: int, setting: Setting) -> Station:
    skip = torch.compiler.skip_guard_on_all_nn_modules_unsafe
    return _through_dynamo("torch.compile, few guards", model, batch, setting, guard_filter_fn=skip)


def dynamo_alone(model: str, batch: int, setting: Setting) -> Station:
    """The least that any back end costs: this one computes once, and then repeats its results."""
    module, inputs, name = _case(model, batch, setting)

    def repeating(graph, examples):
        results = graph(*examples)
        return lambda *_: results

    compiled = torch.compile(module, backend=repeating)
    calls = {"Dynamo alone": lambda: compiled(**inputs)[name]}
    return _station(calls, module(**inputs)[name], setting)


def _through_dynamo(title: str, model: str, batch: int, setting: Setting, **options) -> Station:
    module, inputs, name = _case(model, batch, setting)
    options |= {"precision": "fp16", "target": setting.target, "executor": setting.executor}
    compiled = torch.compile(module, backend=backend, options=options)
    calls = {title: lambda: compiled(**inputs)[name]}
    return _station(calls, module(**inputs)[name], setting)


def _case(model: str, batch: int, setting: Setting) -> tuple[torch.nn.Module, dict, str]:
    """The module, its inputs, and the name of the result to check."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    with no_init_weights():
        recipe = (vision.resnet50 if model == "resnet50" else language.bert_base)(setting.small)
    if model == "resnet50":
        inputs, name = {"pixel_values": images(batch)}, "logits"
    else:
        ids = torch.randint(30_000, (batch, _TOKENS))
        inputs = {"input_ids": ids, "attention_mask": padding_mask(batch, _TOKENS)}
        name = "last_hidden_state"
    inputs = {key: tensor.to(setting.device) for key, tensor in inputs.items()}
    return recipe.module.to(setting.device), inputs, name


def _station(calls: dict[str, Call], expected: torch.Tensor, setting: Setting) -> Station:
    def error(call: Call) -> float:
        return max(relative_error(call(), expected) for _ in range(_CHECKED_CALLS))

    return Station(calls, error, setting.device)
