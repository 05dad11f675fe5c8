"""Which lane each test runs in. To move tests between lanes, edit the tables here.

| Lane | Run by | Holds |
|---|---|---|
| `quick` | `scripts/test` | All that the other two do not. It downloads nothing |
| `thorough` | `scripts/test --thorough` | What is slow, downloads, or needs a real server |
| `docker` | `scripts/test-docker` | What is marked `real_docker` |

One test goes to the thorough lane with `@pytest.mark.thorough`.
"""

QUICK, THOROUGH, DOCKER = LANES = ("quick", "thorough", "docker")

# A test that uses one of these is thorough: the real command, and the stand-in Docker engine.
THOROUGH_FIXTURES = {"new_process", "engine"}

# A folder, a file, or the start of a test's name, below tests/. The longest match counts, and it
# goes before the fixtures.
PLACES = {
    # The real command. A few paths from end to end are quick.
    "e2e/": THOROUGH,
    "e2e/cli/test_ask.py::test_alone_it_prints_only_the_reply": QUICK,
    "e2e/test_crashes.py::test_a_reply_keeps_its_id_when_killed": QUICK,
    "e2e/test_crashes.py::test_twenty_accepted_messages": QUICK,
    "e2e/test_graphs.py::test_hello_waits_through_a_kill": QUICK,
    "e2e/test_serve.py::test_a_dead_sensor_comes_back": QUICK,
    "homes/test_stored_homes.py::test_each_approval": QUICK,
    # Real servers, the vendors' SDKs and speech.
    "core/models/test_second_opinion.py": THOROUGH,
    "core/models/test_stand_in.py": THOROUGH,
    "core/tools/mcp/test_mcp_real_servers.py": THOROUGH,
    "sensors/audio/test_audio.py::test_a_model_that_cannot_be_had": THOROUGH,
    "sensors/matrix/": THOROUGH,
    "sensors/matrix/test_text.py": QUICK,
    # Packages that uv downloads, for the sandbox or for a sensor.
    "bot/gateway/test_starting.py::test_an_environment_whose_build": THOROUGH,
    "core/harness/nodes/test_sandboxed.py": THOROUGH,
    "core/paradigm/test_actions.py::test_a_bundled_paradigm_says_what_is_unmet": THOROUGH,
    "core/paradigm/test_actions.py::test_coder_": THOROUGH,
    "core/sandbox/test_every_sandbox.py": THOROUGH,
    "core/sandbox/test_fair_shares.py": THOROUGH,
    "core/sandbox/test_packages.py": THOROUGH,
    "core/tools/test_bash.py::test_a_home_may_have_any_name": THOROUGH,
    # A process for each test, waits, or thousands of generated inputs.
    "bot/automation/test_feeds.py": THOROUGH,
    "core/tools/mcp/test_mcp_login.py": THOROUGH,
    "core/tools/mcp/test_mcp_servers.py": THOROUGH,
    "promises/test_fuzz_": THOROUGH,
    "sensors/feishu/test_connection.py": THOROUGH,
    "sensors/telegram/test_connection.py": THOROUGH,
}


def lane_of(name, marks=(), fixtures=()):
    """The lane of the test whose id, without `tests/`, is `name`."""
    if "real_docker" in marks:
        return DOCKER
    if "thorough" in marks:
        return THOROUGH
    if places := [place for place in PLACES if name.startswith(place)]:
        return PLACES[max(places, key=len)]
    return THOROUGH if THOROUGH_FIXTURES.intersection(fixtures) else QUICK


def has_quick_tests(file):
    """Whether the quick lane must import `file`. The others may need packages that it lacks."""
    inside = (lane for place, lane in PLACES.items() if place.startswith(f"{file}::"))
    return lane_of(file) == QUICK or QUICK in inside
