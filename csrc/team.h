// The threads that CPU kernels run on.
#pragma once

namespace hsiforge {

// Calls work(context, member) once for each member below `members`, at the same time where there
// are threads for it, and returns when all are done. The work must not throw.
void run_team(int members, void (*work)(const void* context, int member), const void* context);

}  // namespace hsiforge
