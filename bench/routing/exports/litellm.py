"""The LiteLLM proxy's config.yaml, with a model for each role."""

from bench.records.profile import Route
from bench.routing.exports.bundle import NO_KEY, Bundle


def litellm_name(route: Route) -> str:
    # Only Ollama's own route can hold the window to what was measured.
    provider = "ollama_chat" if route.server == "ollama" else route.api
    return f"{provider}/{route.served_as}"


def connection(route: Route) -> dict[str, object]:
    is_openai = litellm_name(route).startswith("openai/")
    window = {"num_ctx": route.ctx} if route.server == "ollama" else {}
    return {
        "api_base": route.url + "/v1" * is_openai,
        "max_tokens": route.limits.max_output_tokens,
    } | window


def token_limits(route: Route) -> dict[str, int]:
    limits = route.limits
    return {
        "max_input_tokens": limits.max_input_tokens,
        "max_output_tokens": limits.max_output_tokens,
    }


def export(bundle: Bundle) -> None:
    roles = bundle.profile.roles
    models = [
        {
            "model_name": role,
            "litellm_params": {
                "model": litellm_name(route),
                **connection(route),
                "api_key": f"os.environ/{route.api_key_env}" if route.api_key_env else NO_KEY,
                "timeout": route.limits.request_timeout_s,
                "stream_timeout": route.limits.first_token_timeout_s,
            },
            "model_info": token_limits(route),
        }
        for role, route in roles.items()
    ]
    fallbacks = [{role: [r.fallback]} for role, r in roles.items() if r.fallback in roles]
    # A retry would queue behind the slow request that it gave up on.
    routing = {"num_retries": 0} | ({"fallbacks": fallbacks} if fallbacks else {})
    config = {
        "model_list": models,
        "router_settings": routing,
        "litellm_settings": {"drop_params": True},
        "general_settings": {"master_key": "os.environ/LITELLM_MASTER_KEY"},
    }
    bundle.add_yaml("config.yaml", config)
    bundle.notes.append(
        "Set LITELLM_MASTER_KEY to a long random key that starts with sk-, which its clients must "
        "send. Then run `litellm --config config.yaml --host 127.0.0.1`."
    )
