"""One config template, in the naming service and in Jinja2."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jinja2

from bench.table import Row, Samples, faster
from sandbox.kube import Json

_NODES = 1000

# Ten of these are the template. About two lines in three have a tag.
_SECTION = """\
[section_N]
# The options of one part of the service.
debug = {{ debug }}
host = {{ node.name }}
my_ip = {{ node.addresses.InternalIP }}
state_path = /var/lib/service/N
log_file = {{ log_dir }}/{{ service | replace('-', '_') }}-N.log
workers = {{ [workers * 2, 16] | min }}
rack = {{ node.labels['example.com/rack'] | default('none') }}
{% if tls.enabled and tls.ca is defined %}
cafile = {{ tls.ca }}
{% elif insecure %}
insecure = true
{% else %}
insecure = false
{% endif %}
auth_type = password
auth_url = {{ 'https' if tls.enabled else 'http' }}://{{ keystone.host }}:{{ keystone.port }}/v3
username = {{ keystone.user }}
password = {{ keystone.password }}
project_domain_name = Default
user_domain_name = Default
servers = {% for host in memcached %}{{ host }}:11211{{ ',' if not loop.last }}{% endfor %}

{% for name, size in pools.items() %}
pool_{{ name }} = {{ size }}
{% endfor %}
{# The scheduler tries them in this order. #}
filters = {{ filters | join(',') }}
{% if virt_type in ['kvm', 'qemu'] %}
virt_type = {{ virt_type | lower }}
{% endif %}
connection = {{ 'mysql://' ~ keystone.user ~ '@' ~ memcached[0] ~ '/service' }}
max_retries = -1

"""

TEMPLATE = "".join(_SECTION.replace("_N]", f"_{i}]") for i in range(10))

VALUES: Json = {
    "debug": False,
    "filters": ["ComputeFilter", "ImagePropertiesFilter", "NUMATopologyFilter"],
    "insecure": False,
    "keystone": {"host": "keystone.example", "password": "example", "port": 5000, "user": "nova"},
    "log_dir": "/var/log/service",
    "memcached": ["192.0.2.1", "192.0.2.2", "192.0.2.3"],
    "pools": {"fast": 10, "slow": 200},
    "service": "nova-compute",
    "tls": {"ca": "/etc/ssl/ca.pem", "enabled": True},
    "virt_type": "kvm",
    "workers": 4,
}


def _context(index: int) -> str:
    node = {
        "name": f"node-{index}",
        "labels": {"example.com/rack": str(index // 40)},
        "addresses": {"InternalIP": f"10.0.{index // 250}.{index % 250}"},
    }
    return json.dumps({"node": node, "values": VALUES})


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Both engines use one thread and never wait, so CPU time leaves out only other programs."""
    start = time.process_time()
    work()
    return time.process_time() - start


def render(binaries: Path, rounds: int) -> Iterator[Row]:
    contexts = [_context(i) for i in range(_NODES)]
    request = {
        "templateSyntax": "TEMPLATE_SYNTAX_JINJA2",
        "templates": [{"name": "service.conf", "text": TEMPLATE}],
        "contexts": contexts,
    }
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    compiled = environment.from_string(TEMPLATE)
    parsed = [VALUES | json.loads(context) for context in contexts]

    def from_text() -> list[str]:
        """The work of one Render call: it parses the template once, and each context."""
        template = environment.from_string(TEMPLATE)
        return [template.render(each["values"] | each) for each in map(json.loads, contexts)]

    def prepared() -> list[str]:
        return [compiled.render(each) for each in parsed]

    took = Samples()
    for _ in range(rounds):
        timer = [binaries / "lockstep-render-timer"]
        result = json.loads(subprocess.check_output(timer, input=json.dumps(request), text=True))
        if [each["outputs"][0] for each in result["response"]["renderings"]] != from_text():
            raise RuntimeError("the two engines give different outputs")
        took.add("lockstep", result["seconds"])
        took.add("jinja2", _cpu_seconds(from_text))
        took.add("prepared", _cpu_seconds(prepared))
    work = f"CPU to render a template of {TEMPLATE.count('\n')} lines for {_NODES:,} nodes"
    yield faster(work, took["lockstep"], f"Jinja2 {jinja2.__version__}", took["jinja2"], 5)
    peer = "Jinja2, with its template compiled and its contexts parsed beforehand"
    yield faster("The same run", took["lockstep"], peer, took["prepared"], None)
