int first_import(int n) { return n; }
int second_import(int n) { return n + 1; }
int third_import(int n) { return n + 2; }
