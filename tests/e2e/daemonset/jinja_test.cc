// Templates as operators have them in Ansible.

#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;

using Jinja2 = DaemonSetTest;

TEST_F(Jinja2, RendersAnAnsibleTemplateAndFollowsWhatItsPartialReads) {
  Start(2, R"(
templateSyntax: Jinja2
amqpUser: {user: "{{ prefix ~ '-' ~ node.name }}", vhosts: [{name: nova}, {name: notify}]}
values: {prefix: u, debug: "yes", filters: [Compute, NUMA], rack_label: example.com/rack}
partials:
  rack.j2: |
    rack = {{ node.labels[rack_label] | default('none') }}
  macros.j2: |
    {% macro option(key, value) %}{{ key }} = {{ value }}{% endmacro %}
configs:
- name: conf
  files:
    agent.conf: |
      {# Pasted from a role. #}
      {% from 'macros.j2' import option %}
      {{ option('debug', debug | bool) }}
      {% for name in filters %}
      filter{{ loop.index }} = {{ name | lower }}
      {% endfor %}
      {% include 'rack.j2' %}

      hosts = {{ amqp.hosts | join(',') }}
      notify = {{ amqp.vhosts.notify.transport_url }}
)");
  EXPECT_THAT(ConfigText("node-0"),
              MatchesRegex("debug = True\nfilter1 = compute\nfilter2 = numa\nrack = none\n"
                           "hosts = [^@/]+:[0-9]+\nnotify = rabbit://u-node-0:[^/]+/notify.*\n"));

  const StringMap before = PodUids();
  Label("Node", "node-1", "example.com/rack", "r7");
  AwaitConfig({"node-1"}, "rack = r7\n");
  AwaitSet();
  EXPECT_EQ(Restarted(before), NodeNames{"node-1"});

  Change("partials: {rack.j2: 'zone = {{ node.name }}'}");
  AwaitConfig({"node-0", "node-1"}, "zone = node-");
}

TEST_F(Jinja2, ALoopOverAMapIsWarnedOfOnceAndBeforeItIsApplied) {
  Start(2, R"(
templateSyntax: Jinja2
values: {options: {b: 1, a: 2}}
configs: [{name: conf, files: {agent.conf: "{% for key in options %}{{ key }}{% endfor %}"}}]
)");
  EXPECT_EQ(ConfigText("node-0"), "ab");
  const auto warning = HasSubstr("conf/agent.conf: from line 1 on");
  sandbox().Restart("gateway");
  ExpectQuiet();
  EXPECT_THAT(Events("KeysSorted"), ::testing::ElementsAre(warning));

  Json set = Get("ConfiguredDaemonSet", kSet);
  set["metadata"] = {{"name", kSet}};
  const std::string file = WriteFile(NewFolder() / "set.json", DumpJson(set));
  EXPECT_THAT(Lockstep({"plan", "-f", file}).out, warning);
  EXPECT_THAT(Lockstep({"render", "-f", file, "--node", "node-1"}).err, warning);
}

TEST_F(Jinja2, PastedWithoutTheSyntaxItIsRefusedAndPodsStay) {
  Start(1);
  const StringMap before = PodUids();
  Change(R"(
configs:
- name: conf
  files:
    agent.conf: |
      {# Pasted from a role. #}
      {% for i in range(workers) %}{{ loop.index }}{% endfor %}
)");
  EXPECT_THAT(AwaitSetReason("InvalidTemplate"),
              AllOf(HasSubstr("conf/agent.conf:1: "), HasSubstr("conf/agent.conf:2: "),
                    HasSubstr("set templateSyntax: Jinja2")));
  EXPECT_THAT(Restarted(before), IsEmpty());

  Change("templateSyntax: Jinja2");
  AwaitConfig({"node-0"}, "1234\n");
}

}  // namespace
}  // namespace lockstep::e2e
