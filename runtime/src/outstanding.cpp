#include <adverb/runtime/detail/wait_report.hpp>
#include <adverb/runtime/outstanding.hpp>

#include <algorithm>
#include <array>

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

wait_report wait_report::within(std::source_location innermost, const await_site* task) const {
  wait_report inner{found, innermost};
  for (; is_adverbs_own(*inner.awaited_at); task = task->caller) {
    if (task == nullptr) return {found, awaited_at, doing != nullptr ? doing : inner.doing};
    if (task->doing != nullptr) inner.doing = task->doing;
    inner.awaited_at = task->awaited_at;
  }
  return inner;
}

void wait_report::add(activity own, time_point since) const {
  if (doing != nullptr) own = *doing;
  if (!awaited_at || own.kind.view().empty()) return;
  found->push_back({std::string{own.kind.view()}, own.peer != nullptr ? *own.peer : "",
                    now() - since, *awaited_at});
}

}  // namespace detail
}  // namespace adverb
