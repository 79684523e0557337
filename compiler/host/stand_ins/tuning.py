"""Triton's autotuner and heuristics, without the launching. strop's own evaluator runs this file.

decorators.c calls the public methods of Tuning. Each takes a launch and a number, and answers in
tuples of constants, whose strings are made by `str` because C relies on them.
"""

import copy

LAUNCH_OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz"),
    *("debug", "sanitize_overflow", "launch_pdl", "launch_cooperative_grid"),
)


class Wrapper:
    def __call__(self, kernel: object) -> object:
        return _wrap(kernel, self)


class Autotune(Wrapper):
    def __init__(
        self,
        configs: list,
        key: list | None = None,
        prune_configs_by: dict | None = None,
        reset_to_zero: list | None = None,
        restore_value: list | None = None,
        pre_hook: object = None,
        post_hook: object = None,
        warmup: object = None,
        rep: object = None,
        use_cuda_graph: object = None,
        do_bench: object = None,
        cache_results: object = None,
        **options_of_a_library: object,
    ) -> None:
        self.configs = list(configs) or [__import__("triton").Config({})]
        self.rules = prune_configs_by or {}
        self.zeroed = list(reset_to_zero or ())
        self.pre_hook = pre_hook
        self.post_hook = post_hook


class Heuristics(Wrapper):
    def __init__(self, values: dict) -> None:
        self.values = dict(values.items())


class Unread(Wrapper):
    """A decorator that could not be applied. `reason` is empty if it is merely host code."""

    def __init__(self, name: str, tunes: bool, reason: str) -> None:
        self.name, self.tunes, self.reason = name, tunes, reason


class Watched:
    """A tensor or descriptor that remembers what a hook does to it."""

    def __init__(self, tensor: object) -> None:
        self._tensor = tensor

    def __getattr__(self, name: str) -> object:
        return getattr(self._tensor, name)

    def fill_(self, value: float) -> object:
        self._fill = value + 0
        return self

    def zero_(self) -> object:
        return self.fill_(0)


def accepted(function: object, named: dict) -> dict:
    """Which arguments a launch passed by keyword is unknown, so a rule is offered them all."""
    if getattr(function, "_takes_any_keyword", True):
        return named
    return {name: named[name] for name in named if name in function.arg_names}


def watch(hook: object, launch: dict) -> tuple:
    """Runs a hook, and returns the fills and the block shapes that it sets."""
    watched = {name: Watched(value) for name, value in launch.items() if hasattr(value, "stride")}
    hook(launch | watched)
    changes = [(name, vars(tensor)) for name, tensor in watched.items()]
    fills = [(name, change["_fill"]) for name, change in changes if "_fill" in change]
    blocks = [(name, change["block_shape"]) for name, change in changes if "block_shape" in change]
    return fills, blocks


class Tuning:
    def __init__(self, kernel: object, wrappers: list) -> None:
        self.kernel = kernel
        self.autotune = None
        self.heuristics = []
        self.unread = []
        for wrapper in reversed(wrappers):
            if isinstance(wrapper, Autotune):
                self.autotune = wrapper
            elif isinstance(wrapper, Heuristics):
                inside = self.autotune is not None
                self.heuristics += [(*entry, inside) for entry in wrapper.values.items()]
            else:
                self.unread.append(wrapper)

    def summary(self, launch: dict, unused: int) -> tuple:
        notes = [
            f"@{wrapper.name} is not applied: {wrapper.reason or 'it is host code'}"
            for wrapper in self.unread
        ]
        if self.autotune and self.autotune.post_hook:
            notes.append("the autotuner's post_hook is not run")
        return (
            self.autotune is not None or any([wrapper.tunes for wrapper in self.unread]),
            [(str(name), inside) for name, _, inside in self.heuristics],
            [str(name) for name in self.autotune.zeroed] if self.autotune else [],
            notes,
        )

    def written(self, launch: dict, unused: int) -> tuple:
        if self.autotune is None:
            _give_up([wrapper.reason for wrapper in self.unread if wrapper.tunes][0])
        notes = set()
        return self._rows(self.autotune.configs, notes), [], False, list(notes)

    def plan(self, launch: dict, prunes: int) -> tuple:
        if self.autotune is None:
            return [], [], False, []
        launch = self._arguments(launch)
        notes = set()
        configs = self._prune(launch, notes) if prunes else self.autotune.configs
        fills, sets_blocks = self._run_hooks(configs, launch, notes)
        return self._rows(configs, notes) if prunes else [], fills.items(), sets_blocks, list(notes)

    def heuristic(self, launch: dict, index: int) -> object:
        return self.heuristics[index][1](self._arguments(launch))

    def blocks(self, launch: dict, unused: int) -> list:
        hooked = [config for config in self.autotune.configs if config.pre_hook]
        chosen = [config for config in hooked if launch | config.kwargs == launch]
        hook = (chosen or hooked)[0].pre_hook if hooked else self.autotune.pre_hook
        return watch(hook, self._arguments(launch))[1]

    def _arguments(self, launch: dict) -> dict:
        names = {*self.kernel.arg_names, *LAUNCH_OPTIONS, *[entry[0] for entry in self.heuristics]}
        return self.kernel._defaults | {name: launch[name] for name in launch if name in names}

    def _rows(self, configs: list, notes: set) -> list:
        known = (*self.kernel.arg_names, *LAUNCH_OPTIONS)
        rows = []
        for config in configs:
            row = []
            for name, value in config.all_kwargs().items():
                if name in ("ir_override", "extern_libs", "ptx_options"):
                    _give_up(f"a config sets {name}, which changes its code; strop has no such option")
                elif name not in known:
                    notes.add(f"a config sets {name}, which is no parameter and is left out")
                elif name != "num_ctas" or value != 1:
                    row += [(str(name), value)]
            rows += [row]
        return rows

    def _prune(self, launch: dict, notes: set) -> list:
        rules, written = self.autotune.rules, self.autotune.configs
        if len(written) == 1:
            return written
        named = {name: launch[name] for name in launch if name not in LAUNCH_OPTIONS}
        configs = copy.deepcopy(written) if rules else written

        def prune_early(rule: object) -> list:
            kept = [*rule(configs, named, **accepted(rule, named))]
            assert kept, "it keeps no config"
            return kept

        def keep_fastest(model: object) -> list:
            count = rules.get("top_k", 1.0)
            count = int(len(written) * count) if isinstance(count, float) else count
            if len(configs) <= count:
                return configs
            estimate = lambda config: model(**accepted(model, named | config.all_kwargs()))
            return sorted(configs, key=estimate)[: max(count, 1)]

        for name, apply in (("early_config_prune", prune_early), ("perf_model", keep_fastest)):
            if name in rules and rules[name] is not None:
                kept, problem = _attempt(lambda: apply(rules[name]))
                if problem:
                    notes.add(f"{name} is not applied: {problem}")
                else:
                    configs = kept
        return configs

    def _run_hooks(self, configs: list, launch: dict, notes: set) -> tuple:
        fills, sets_blocks = {}, False
        hooks = [(config.pre_hook, config) for config in configs]
        for hook, config in hooks + [(self.autotune.pre_hook, configs[0])]:
            if hook is None:
                continue
            effects, problem = _attempt(lambda: watch(hook, launch | config.all_kwargs()))
            if problem or effects == ([], []):
                cause = problem or "it neither fills a tensor nor sets a block shape"
                notes.add(f"a pre_hook is not honoured: {cause}")
                continue
            sets_blocks = sets_blocks or bool(effects[1])
            for name, value in effects[0]:
                if fills.setdefault(name, value) != value:
                    notes.add(f"pre_hooks fill {name} differently; all configs get {fills[name]}")
        return fills, sets_blocks
