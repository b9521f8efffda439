package render

import "fmt"

// InstallCUPTI is the commands that install CUPTI for a driver's version, which is 1000 * major + 10 * minor.
func InstallCUPTI(driver int) string {
	major, minor := driver/1000, driver%1000/10
	pip, conda := fmt.Sprintf("'nvidia-cuda-cupti==%d.*'", major), fmt.Sprintf("cuda-cupti 'cuda-version=%d'", major)
	if major < 13 {
		pip = fmt.Sprintf("nvidia-cuda-cupti-cu%d", major)
	}
	if major < 12 {
		conda = fmt.Sprintf("'cudatoolkit=%d'", major)
	}
	return fmt.Sprintf("apt-get install cuda-cupti-%d-%d   # from NVIDIA's repository\npip install %s\nconda install -c conda-forge %s", major, minor, pip, conda)
}
