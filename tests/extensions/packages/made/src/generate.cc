#include <cstdlib>
#include <iostream>

int main(int, char** arguments) {
  std::cout << "#define ANSWER " << arguments[1] << "\n#define GREETING \""
            << std::getenv("GREETING") << "\"\n";
}
