#include "routes.hpp"

#include <adverb/net/address.hpp>
#include <adverb/verbs/internal/gid.hpp>

#include <algorithm>

namespace adverb::detail::transfers {
namespace {

/// How many leading bytes the two IP addresses share.
std::ptrdiff_t closeness(const std::string& to, const socket_address& source) {
  const result<address> parsed = address::parse(to);
  const result<socket_address> ip = parsed ? socket_address::parse(parsed->host()) : parsed.error();
  if (!ip) return 0;
  const rdma_gid far = gid_of(*ip);
  const rdma_gid near = gid_of(source);
  return std::ranges::mismatch(far.bytes, near.bytes).in1 - far.bytes.begin();
}

/// These take an address as `address::to_string` spells it.
bool is_named_by_ip(std::string_view at) noexcept {
  return !at.starts_with("shm://") && !at.starts_with("sim://");
}
bool has_scheme(std::string_view at) noexcept { return at.find("://") != std::string_view::npos; }

bool is_on_this_host(const address& at) {
  const result<socket_address> ip = socket_address::parse(at.host());
  return !is_named_by_ip(at.to_string()) || at.host() == "localhost" || (ip && ip->is_loopback());
}

/// What one of the engine's addresses is called here, where `known` is another. Empty if it would
/// lead to another host.
std::optional<std::string> as_seen_from_here(const std::string& text, const address& known) {
  // A zone names one of that host's interfaces.
  const result<address> parsed = address::parse(text);
  if (!parsed || text.find('%') != std::string::npos) return std::nullopt;
  const address& listed = *parsed;
  if (!is_named_by_ip(listed.to_string())) return listed.to_string();
  if (listed.host() != "0.0.0.0" && listed.host() != "::") {
    if (is_on_this_host(listed) && !is_on_this_host(known)) return std::nullopt;
    return listed.to_string();
  }
  const std::string host = is_named_by_ip(known.to_string()) ? known.host() : "localhost";
  const std::string scheme = listed.transport() ? fmt::format("{}://", *listed.transport()) : "";
  return fmt::format(fmt::runtime(host.find(':') == std::string::npos ? "{}{}:{}" : "{}[{}]:{}"),
                     scheme, host, listed.port());
}

/// Adds the closest of the candidates. Of equal ones, it is that whose ends are in the fewest
/// routes.
void add_best(std::vector<route>& routes, const std::vector<route>& candidates) {
  routes.push_back(std::ranges::min(candidates, {}, [&routes](const route& each) {
    return std::pair{each.source ? -closeness(each.address, *each.source) : 0,
                     std::ranges::count(routes, each.address, &route::address) +
                         std::ranges::count(routes, each.source, &route::source)};
  }));
}

}  // namespace

std::vector<route> routes_to(const std::string& address, std::span<const socket_address> sources) {
  if (sources.empty() || !is_named_by_ip(address)) return {route{address}};
  std::vector<route> routes;
  const auto rank = [](const route& each) { return -closeness(each.address, *each.source); };
  for (const socket_address& source : sources) {
    const route added{address, source};
    routes.insert(std::ranges::upper_bound(routes, rank(added), {}, rank), added);
  }
  return routes;
}

std::vector<route> plan_routes(const route& first, const welcome& greeting,
                               std::span<const socket_address> sources) {
  const result<address> known = address::parse(first.address);
  std::vector<route> routes{first};
  for (std::size_t i = 0; known && i < greeting.addresses.size(); ++i) {
    const auto to = as_seen_from_here(greeting.addresses[i], *known);
    if (i == greeting.reached || !to || std::ranges::count(routes, *to, &route::address) > 0)
      continue;
    add_best(routes, routes_to(*to, sources));
  }
  for (const socket_address& source : sources) {
    std::vector<route> candidates;
    for (const route& each : routes) {
      if (each.source) candidates.push_back({each.address, source});
    }
    if (!candidates.empty() && std::ranges::count(routes, source, &route::source) == 0)
      add_best(routes, candidates);
  }
  return routes;
}

std::optional<route> over_tcp(const route& way) {
  if (has_scheme(way.address)) return std::nullopt;
  return route{"tcp://" + way.address, way.source};
}

bool allows_mapping(const route& way) {
  return !has_scheme(way.address) || way.address.starts_with("shm://");
}

}  // namespace adverb::detail::transfers
