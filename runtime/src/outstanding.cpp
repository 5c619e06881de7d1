#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/detail/wait_report.hpp>
#include <adverb/runtime/outstanding.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace adverb {
namespace {

bool is_adverbs_own(std::source_location where) {
  constexpr std::string_view this_file = __FILE__;
  constexpr std::string_view root = this_file.substr(0, this_file.rfind("runtime/src/"));
  constexpr std::array layers{"runtime/src/", "verbs/src/", "net/src/"};
  const std::string_view file = where.file_name();
  if (file.empty() || file.find("include/adverb/") != std::string_view::npos) return true;
  return file.starts_with(root) && std::ranges::any_of(layers, [&](const char* layer) {
           return file.substr(root.size()).starts_with(layer);
         });
}

}  // namespace

std::string to_string(const outstanding_operation& operation) {
  return fmt::format("{}{}{}, for {:.3f} s, at {}:{}", operation.kind,
                     operation.peer.empty() ? "" : " ", operation.peer,
                     std::chrono::duration<double>{operation.age}.count(),
                     operation.awaited_at.file_name(), operation.awaited_at.line());
}

namespace detail {

struct wait_listing {
  std::vector<outstanding_operation> found;
  std::vector<std::pair<stop_listener*, wait_report>> to_visit;
};

std::vector<outstanding_operation> list_waits(task_group& tasks) {
  wait_listing listing;
  tasks.report({&listing});
  auto& stack = listing.to_visit;
  std::ranges::reverse(stack);
  while (!stack.empty()) {
    const auto [listener, above] = stack.back();
    stack.pop_back();
    const std::ptrdiff_t older = std::ssize(stack);
    listener->report(above);
    // Siblings are visited in the order in which they were started.
    std::reverse(stack.begin() + older, stack.end());
  }
  return std::move(listing.found);
}

void abandon_waits(task_group& tasks) {
  wait_listing listing;
  tasks.report({&listing});
  while (!listing.to_visit.empty()) {
    const auto [listener, above] = listing.to_visit.back();
    listing.to_visit.pop_back();
    listener->abandon(above);
  }
}

void wait_report::descend_to(stop_listener& listener) const {
  listing->to_visit.emplace_back(&listener, *this);
}

wait_report wait_report::within(std::source_location innermost, const await_site* task) const {
  wait_report inner{listing, innermost};
  for (; is_adverbs_own(*inner.awaited_at); task = task->caller) {
    if (task == nullptr) return {listing, awaited_at, doing != nullptr ? doing : inner.doing};
    if (task->doing != nullptr) inner.doing = task->doing;
    inner.awaited_at = task->awaited_at;
  }
  return inner;
}

void wait_report::add(activity own, time_point since) const {
  if (doing != nullptr) own = *doing;
  if (!awaited_at || own.kind.view().empty()) return;
  listing->found.push_back({std::string{own.kind.view()}, own.peer != nullptr ? *own.peer : "",
                            now() - since, *awaited_at});
}

}  // namespace detail
}  // namespace adverb
