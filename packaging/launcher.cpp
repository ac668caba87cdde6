// The tarball's bin/branchline. The program needs its own C library, and so its own loader, whose
// path an ELF file can give only as an absolute one. This is static, and finds them from its place.

#include <unistd.h>

#include <climits>
#include <cstdio>
#include <string>
#include <vector>

int main(int count, char** arguments) {
  std::string folder(PATH_MAX, '\0');
  const ssize_t length = readlink("/proc/self/exe", folder.data(), folder.size());
  if (length < 0 || count < 1) {
    std::perror("branchline: cannot read /proc/self/exe");
    return 1;
  }
  folder.resize(folder.rfind('/', length));
  folder += "/../lib/branchline";
  const std::string loader = folder + "/ld.so";
  const std::string program = folder + "/branchline";
  // The loader would split the folder's own name at a colon.
  std::vector<const char*> words{loader.c_str(), "--library-path", "$ORIGIN",
                                 "--argv0",      arguments[0],     program.c_str()};
  words.insert(words.end(), arguments + 1, arguments + count + 1);
  execv(loader.c_str(), const_cast<char**>(words.data()));
  std::perror(("branchline: cannot run " + loader).c_str());
  return 1;
}
