package render

import "fmt"

// InstallCUPTI is the commands that install CUPTI for a driver's version, which is 1000 * major + 10 * minor.
func InstallCUPTI(driver int) string {
	major := driver / 1000
	minor := driver % 1000 / 10
	apt := fmt.Sprintf("cuda-cupti-%d-%d", major, minor)
	pip := fmt.Sprintf("'nvidia-cuda-cupti==%d.*'", major)
	conda := fmt.Sprintf("cuda-cupti 'cuda-version=%d'", major)
	if major < 13 {
		pip = fmt.Sprintf("nvidia-cuda-cupti-cu%d", major)
	}
	if major < 12 {
		conda = fmt.Sprintf("'cudatoolkit=%d'", major)
	}
	return "apt-get install " + apt + "   # from NVIDIA's repository\n" +
		"pip install " + pip + "\n" +
		"conda install -c conda-forge " + conda
}
