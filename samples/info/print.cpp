#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "info/host.hpp"

namespace info {
namespace {

using json = nlohmann::ordered_json;

json capabilities_of(const adverb::device& device) {
  const adverb::device_capabilities& can = device.capabilities();
  return {{"immediate_data", can.immediate_data},
          {"atomics", can.atomics},
          {"fenced_reads", can.fenced_reads},
          {"receiver_not_ready_retry", can.receiver_not_ready_retry},
          {"acknowledged_sends", can.acknowledged_sends},
          {"reads_need_remote_write", can.reads_need_remote_write},
          {"max_message_bytes", can.max_message_bytes},
          {"max_queue_depth", can.max_queue_depth},
          {"max_completion_queue_depth", can.max_completion_queue_depth},
          {"max_shared_receives", can.max_shared_receives},
          {"max_elements", can.max_elements},
          {"max_read_elements", can.max_read_elements},
          {"max_outgoing_reads", can.max_outgoing_reads},
          {"max_incoming_reads", can.max_incoming_reads},
          {"memory_windows", can.memory_windows},
          {"manual_connections", can.manual_connections},
          {"remote_invalidation", can.remote_invalidation}};
}

template <class T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

std::string describe(const port& one) {
  std::string text = fmt::format(
      "  port {}: {}, MTU {}, at {}\n", one.number, one.state, one.mtu_bytes,
      one.addresses.empty() ? "no address" : fmt::to_string(fmt::join(one.addresses, ", ")));
  if (one.lid != 0) text += fmt::format("    LID {}\n", one.lid);
  for (const gid& each : one.gids) {
    text += fmt::format("    GID {}: {}, {}{}{}\n", each.index, each.value, each.type,
                        each.interface.empty() ? "" : ", on ", each.interface);
  }
  return text;
}

json to_json(const port& one) {
  json gids = json::array();
  for (const gid& each : one.gids) {
    gids.push_back({{"index", each.index},
                    {"gid", to_string(each.value)},
                    {"type", each.type},
                    {"interface", each.interface}});
  }
  return {{"number", one.number},       {"state", one.state}, {"mtu_bytes", one.mtu_bytes},
          {"addresses", one.addresses}, {"lid", one.lid},     {"gids", gids}};
}

/// The name of an interface need not be UTF-8.
std::string printed(const json& document) {
  return document.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

std::string reason_for(const adverb::queue_pair& way) {
  return way.passed_over().empty() ? "the address demands it, or nothing is better"
                                   : "passed over " + way.passed_over();
}

}  // namespace

std::string as_text(const host_report& host) {
  std::string text;
  for (const device_report& each : host.devices) {
    text += fmt::format("device {} ({})\n", each.device.name(), to_string(each.device.kind()));
    if (const std::string pci = each.device.pci_address(); !pci.empty())
      text += fmt::format("  PCI address {}\n", pci);
    if (const std::optional<unsigned> node = each.device.numa_node())
      text += fmt::format("  NUMA node {}\n", *node);
    for (const port& one : each.ports) text += describe(one);
    const json capabilities = capabilities_of(each.device);
    for (const auto& item : capabilities.items())
      text += fmt::format("  {:<28}{}\n", item.key(), item.value().dump());
  }
  if (!host.choices.empty()) text += "an address without a scheme chooses, best first:\n";
  for (const adverb::rdma_port& each : host.choices) {
    text += fmt::format("  {}:{}, GID {} ({}), MTU {}\n", each.device.name(), each.number,
                        each.gid_index, each.gid, each.mtu_bytes);
  }
  text += fmt::format("lockable memory: {}\n", host.lockable_bytes
                                                   ? fmt::format("{} bytes", *host.lockable_bytes)
                                                   : "unlimited");
  text += fmt::format("back end: {}\n", to_string(host.backend.kind));
  if (!host.backend.features.empty())
    text += fmt::format("io_uring features: {}\n", fmt::join(host.backend.features, ", "));
  for (const problem& each : host.problems)
    text += fmt::format("\nproblem: {}\nremedy: {}\n", each.what, each.remedy);
  return host.problems.empty() ? text + "\nno problem found\n" : text;
}

std::string as_json(const host_report& host) {
  json document{{"devices", json::array()},
                {"choices", json::array()},
                {"lockable_bytes", or_null(host.lockable_bytes)},
                {"backend", to_string(host.backend.kind)},
                {"io_uring_features", host.backend.features},
                {"problems", json::array()}};
  for (const device_report& each : host.devices) {
    json ports = json::array();
    for (const port& one : each.ports) ports.push_back(to_json(one));
    document["devices"].push_back({{"name", each.device.name()},
                                   {"kind", to_string(each.device.kind())},
                                   {"pci_address", each.device.pci_address()},
                                   {"numa_node", or_null(each.device.numa_node())},
                                   {"ports", ports},
                                   {"capabilities", capabilities_of(each.device)}});
  }
  for (const adverb::rdma_port& each : host.choices) {
    document["choices"].push_back({{"device", each.device.name()},
                                   {"port", each.number},
                                   {"gid_index", each.gid_index},
                                   {"gid", to_string(each.gid)}});
  }
  for (const problem& each : host.problems)
    document["problems"].push_back({{"problem", each.what}, {"remedy", each.remedy}});
  return printed(document);
}

std::string as_text(const adverb::queue_pair& way) {
  return fmt::format("transport {}, device {}, to {}\nwhy: {}\n", to_string(way.transport()),
                     way.device().name(), way.peer_address(), reason_for(way));
}

std::string as_json(const adverb::queue_pair& way) {
  return printed({{"transport", to_string(way.transport())},
                  {"device", way.device().name()},
                  {"peer_address", way.peer_address()},
                  {"why", reason_for(way)}});
}

}  // namespace info
