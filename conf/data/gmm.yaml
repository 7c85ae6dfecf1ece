name: gmm
